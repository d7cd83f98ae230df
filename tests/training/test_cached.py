"""Batches of cached features."""

from dataclasses import replace
from itertools import islice

import numpy as np

from diabolo_jax.config import read_settings
from diabolo_jax.training.cached import Example, Examples
from diabolo_jax.training.lexicon import Pool

SETTINGS = read_settings("vcoco_detr", {})
PHOTOS = [Example(*[np.array([10 * photo, 10 * photo + 1])] * 3) for photo in range(9)]
EXAMPLES = Examples(PHOTOS, lexicon=Pool([np.array(each) for each in range(12)], np.ones(12)))


def drawn(steps, settings=SETTINGS, part="regions", **where):
    batches = EXAMPLES.batches(settings, **where)
    return np.array([getattr(batch, part) for batch in islice(batches, steps)])


def test_a_resumed_host_draws_its_rows_of_the_same_batches():
    for part in ("regions", "lexicon"):
        resumed = drawn(2, part=part, first_step=3, rows={2, 5})
        np.testing.assert_array_equal(resumed, drawn(5, part=part)[3:, [2, 5]])


def test_mirror_images_are_drawn_only_with_flip():
    unflipped = replace(SETTINGS, data=replace(SETTINGS.data, flip=False))
    assert set(drawn(20).flat) == {each for photo in PHOTOS for each in photo.regions}
    assert not (drawn(20, unflipped) % 10).any()


def test_nothing_is_drawn_of_a_folds_photos():
    assert set(drawn(20, without=[0, 4]).flat) == {*drawn(20).flat} - {0, 1, 40, 41}
    assert set(drawn(20, part="lexicon", without=[0, 4]).flat) == {*range(12)} - {0, 4}
