"""Frames have the shape and the colours that a player shows, by the standards' own formulas."""

import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.media import videos
from tests.media import difference, scene_photo, write_video

SHOWN = scene_photo((96, 64))
COLOURS = np.array([[0, 0, 0], [124, 124, 124], [203, 89, 89], [89, 89, 203], [196, 160, 137]])
BT709, BT601, BT2020, PQ, HLG = 1, 6, 9, 16, 18
LUMA = {
    BT709: (0.2126, 0.7152, 0.0722),
    BT601: (0.299, 0.587, 0.114),
    BT2020: (0.2627, 0.678, 0.0593),
}
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])


def first_photo(path):
    return next(videos.frames(path)).photo()


def stripes(folder, signal, matrix, size=(80, 16), **tags):
    """Writes a 10-bit stripe for each R'G'B' from 0 to 1, and gives the colours that are read."""
    luma = signal @ LUMA[matrix]
    chroma = (signal - luma[:, None]) / (2 - 2 * np.array(LUMA[matrix]))
    black, white, span = (0, 1023, 1023) if tags.get("color_range") == 2 else (64, 940, 896)
    planes = black + (white - black) * luma, 512 + span * chroma[:, 2], 512 + span * chroma[:, 0]
    frame, width = av.VideoFrame(*size, "yuv444p10le"), size[0] // len(signal)
    for plane, values in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(plane, np.uint16).reshape(size[1], -1)
        rows[:, : size[0]] = values.round().repeat(width)
    for key, value in tags.items():
        setattr(frame, key, value)
    path = write_video(folder / "a.mp4", [frame] * 4, pix_fmt="yuv444p10le", **tags)
    with ThreadPoolExecutor(4) as pool:
        shown = list(pool.map(videos.Frame.photo, videos.frames(path)))
    return np.array(shown, int)[:, 8, width // 2 :: width]


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("aspect", [Fraction(2), Fraction(4, 3), Fraction(3, 4)])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_pixels_are_made_square_before_the_turn(tmp_path, suffix, aspect, rotation):
    stored = [SHOWN.resize((int(96 / aspect), 64))] * 2
    path = tmp_path / f"a.{suffix}"
    write_video(path, stored, rotation=rotation, sample_aspect_ratio=aspect)
    assert difference(first_photo(path), SHOWN.rotate(rotation, expand=True)) < 6
    assert videos.photo_at(path, 0, 0) == first_photo(path)


def test_the_containers_aspect_overrides_the_streams(tmp_path):
    path = write_video(tmp_path / "a.mp4", [SHOWN], sample_aspect_ratio=Fraction(2))
    written = path.read_bytes()

    def claiming(width):
        old, new = (b"pasp" + struct.pack(">II", each, 1) for each in (2, width))
        path.write_bytes(written.replace(old, new))
        return first_photo(path)

    assert claiming(3).size == (288, 64)
    with pytest.raises(UserError, match="limit of 120 megapixels"):
        claiming(30_000)


@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize("matrix", LUMA)
def test_the_matrix_and_range_are_those_of_the_tags(tmp_path, matrix, color_range):
    read = stripes(tmp_path, COLOURS / 255, matrix, colorspace=matrix, color_range=color_range)
    assert abs(read - COLOURS).max() <= 2


@pytest.mark.parametrize(("size", "matrix"), [((720, 16), BT601), ((1280, 16), BT709)])
def test_without_tags_the_size_tells_the_matrix(tmp_path, size, matrix):
    assert abs(stripes(tmp_path, COLOURS / 255, matrix, size) - COLOURS).max() <= 2


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_is_shown_in_srgb(tmp_path, transfer):
    """BT.2100's curves, with white at BT.2408's 203 nits."""
    nits = 203 * ((COLOURS / 255 + 0.055) / 1.055) ** 2.4 @ TO_BT2020.T
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593
        signal = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.8438
    else:
        scene = nits / 1000 * (nits @ LUMA[BT2020] / 1000)[:, None] ** (-1 / 6)
        bright = 0.1788 * np.log(12 * scene.clip(1 / 12) - 0.2847) + 0.5599
        signal = np.where(scene < 1 / 12, np.sqrt(3 * scene), bright)
    tags = {"colorspace": BT2020, "color_primaries": BT2020, "color_trc": transfer}
    assert abs(stripes(tmp_path, signal, BT2020, **tags) - COLOURS).max() <= 12


def test_a_transparent_frame_is_on_white(tmp_path):
    pixels = np.array(SHOWN.convert("RGBA"))
    pixels[:, :48, 3] = 0
    frame = av.VideoFrame.from_ndarray(pixels, "rgba")
    path = write_video(tmp_path / "a.mov", [frame], name="png", pix_fmt="rgba")
    pixels[:, :48] = 255
    assert first_photo(path) == Image.fromarray(pixels[..., :3])


def test_a_thermal_frame_is_stretched(tmp_path):
    grey = np.asarray(Image.linear_gradient("L"))
    frame = av.VideoFrame.from_ndarray(29_000 + grey * np.uint16(4), "gray16le")
    path = write_video(tmp_path / "a.mkv", [frame], name="ffv1", pix_fmt="gray16le")
    assert difference(first_photo(path), grey[..., None]) == 0
