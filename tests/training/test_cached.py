"""Batches of cached features."""

from dataclasses import replace
from itertools import islice

import numpy as np

from diabolo_jax.config import read_settings
from diabolo_jax.training.cached import Example, cached_batches

SETTINGS = read_settings("vcoco_detr", {})
PHOTOS = [Example(*[np.array([10 * photo, 10 * photo + 1])] * 3) for photo in range(9)]


def drawn(steps, settings=SETTINGS, **where):
    batches = cached_batches(PHOTOS, [], settings, **where)
    return np.array([batch.regions for batch in islice(batches, steps)])


def test_a_resumed_host_draws_its_rows_of_the_same_batches():
    np.testing.assert_array_equal(drawn(2, first_step=3, rows={2, 5}), drawn(5)[3:, [2, 5]])


def test_mirror_images_are_drawn_only_with_flip():
    unflipped = replace(SETTINGS, data=replace(SETTINGS.data, flip=False))
    assert set(drawn(20).flat) == {each for photo in PHOTOS for each in photo.regions}
    assert not (drawn(20, unflipped) % 10).any()
