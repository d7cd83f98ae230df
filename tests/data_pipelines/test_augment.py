from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_pipelines.augment import augment
from data_pipelines.batch import MEAN_COLOUR
from data_pipelines.media import photos
from data_pipelines.scene import NONE
from data_pipelines.settings import DataSettings
from data_pipelines.training_labels import to_labels
from tests.data_pipelines.made_up import BALL, HOLD, PERSON, TAXONOMY, encode, make_scene

STILL = DataSettings(image_size=64, colour_jitter=0)


def run(scene, settings, seed):
    photo, moved = augment(scene.image, scene, settings, np.random.default_rng(seed))
    photos.paste(photo, image := np.empty((64, 64, 3), np.uint8))
    return image, to_labels(moved, TAXONOMY, settings)


def red_holds_blue(kind="PNG", zoom=1):
    boxes = np.array([[10, 20, 90, 100], [130, 10, 190, 50]])
    photo = Image.new("RGB", (200 * zoom, 120 * zoom))
    for colour, box in zip(("red", "blue"), boxes * zoom, strict=True):
        photo.paste(colour, tuple(box))
    rows = [(0, HOLD, 1, NONE)]
    return make_scene(boxes, [PERSON, BALL], rows, image=encode(photo, kind), width=200, height=120)


@pytest.mark.parametrize(("kind", "zoom"), [("PNG", 1), ("JPEG", 3)])
@given(seed=st.integers(0, 10_000))
def test_boxes_cover_the_pixels_that_they_did(kind, zoom, seed):
    settings = replace(STILL, min_scale=0.5, max_scale=2.5)
    image, labels = run(red_holds_blue(kind, zoom), settings, seed)
    for label, channel in ((PERSON, 0), (BALL, 2)):
        ys, xs = np.nonzero(image[..., channel] > 135)
        boxes = labels.boxes[labels.classes == label]
        if len(xs):
            seen = [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
            np.testing.assert_allclose(boxes, seen, atol=1.2)
        else:
            assert ((boxes[:, 2:] - boxes[:, :2]).min(axis=1) < 2).all()


def test_a_crop_that_removes_the_target_leaves_the_verb_done():
    outcomes = set()
    for seed in range(60):
        _, labels = run(red_holds_blue(), replace(STILL, min_scale=2.5, max_scale=2.5), seed)
        outcomes.add((*labels.classes[:2].tolist(), *labels.interactions[0].tolist()))
    assert outcomes - {(NONE,) * 6} == {
        (PERSON, BALL, 0, HOLD, 1, NONE),
        (PERSON, NONE, 0, HOLD, NONE, NONE),
        (BALL, NONE, NONE, NONE, NONE, NONE),
    }


def test_about_half_of_the_images_are_flipped():
    scene = red_holds_blue()
    lefts = [run(scene, STILL, seed)[1].boxes[0, 0] for seed in range(100)]
    values, counts = np.unique(lefts, return_counts=True)
    np.testing.assert_allclose(values, np.array([10, 110]) * 64 / 200)
    assert counts.min() > 35


def test_colour_jitter_keeps_within_its_strength_and_off_the_padding():
    scene = make_scene(image=encode(Image.new("RGB", (40, 30), (117,) * 3)))
    images = np.array([run(scene, replace(STILL, colour_jitter=0.2), s)[0] for s in range(50)])
    assert (images[:, 48:] == MEAN_COLOUR).all()
    brightness = images[:, :48] / 117
    assert 0.79 < brightness.min() < 0.85 and 1.15 < brightness.max() < 1.21


def test_a_strip_keeps_a_pixel_of_width():
    strip = encode(Image.new("RGB", (1, 5000), "white"))
    image, labels = run(make_scene([[0, 0, 1, 5000]], image=strip, width=1, height=5000), STILL, 0)
    assert (image[:, 0] == 255).all() and (image[:, 1:] == MEAN_COLOUR).all()
    assert labels.boxes[0].tolist() == [0, 0, 1, 64]


@pytest.mark.parametrize(("flip", "sides"), [(True, {True, False}), (False, {True})])
def test_flips_can_be_turned_off(flip, sides):
    runs = (run(red_holds_blue(), replace(STILL, flip=flip), seed) for seed in range(12))
    assert {labels.boxes[0, 0] < labels.boxes[1, 0] for _, labels in runs} == sides
