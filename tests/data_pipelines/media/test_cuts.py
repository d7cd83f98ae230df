"""What is a cut, and what only looks like one."""

import numpy as np
import pytest
from PIL import Image

from data_pipelines.media import videos
from data_pipelines.media.cuts import Shots
from tests.media import scene_photo, write_video


def view(seed, shift=0):
    noise = np.random.default_rng(seed).integers(40, 200, (9, 16, 3), np.uint8)
    return np.roll(Image.fromarray(noise).resize((320, 180)), shift, 1)


def shots(frames):
    return [*map(Shots().number, frames)]


def test_a_cut_between_scenes_on_one_pale_ground_is_found(tmp_path):
    pictures = [scene_photo(seed=seed) for seed in range(8) for _ in range(5)]
    frames = videos.frames(write_video(tmp_path / "a.mp4", pictures))
    assert [each.shot for each in frames] == [n // 5 for n in range(40)]


def test_a_cut_in_a_pan_and_a_fade_through_black_are_one_each():
    pan = [view(n // 6, 10 * n) for n in range(12)]
    assert shots(pan) == [0] * 6 + [1] * 6
    fade = [view(n > 0) * (abs(n) / 8) for n in range(-8, 9)]
    assert shots(np.uint8(fade))[-1] == 1


@pytest.mark.parametrize(
    "other",
    [view(0, 8), view(0) // 2, view(0) + np.uint8([50, 20, 0]), view(0) * 0, view(0) | 255],
    ids=["jolt", "dimmed", "tinted", "black", "flash"],
)
def test_these_are_no_cuts(other):
    assert shots([view(0)] * 4 + [other] + [view(0)] * 2) == [0] * 7


def test_real_footage_has_none(shared):
    assert {each.shot for each in videos.frames(shared / "data/videos/bottles.mp4")} == {0}
