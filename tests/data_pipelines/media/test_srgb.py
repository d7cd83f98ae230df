"""Transparency, colour profiles and deep samples, against values worked out on paper."""

import io
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from data_pipelines.media import photos, srgb
from tests.data_pipelines.made_up import encode
from tests.media import difference, png

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
COLOURS = np.dstack([RAMP, RAMP.T, 255 - RAMP])
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
D50 = 0.9642, 1, 0.8249
LINEAR = b"curv" + bytes(8)


def fixed(*numbers):
    return b"".join(struct.pack(">i", round(each * 65536)) for each in numbers)


def profile(space, connection=b"XYZ ", **tags):
    """An ICC profile of version 2."""
    table, bodies, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, body in tags.items():
        table += name.encode() + struct.pack(">II", start + len(bodies), len(body))
        bodies += body
    header = struct.pack(">I4xI", start + len(bodies), 2 << 24) + b"scnr" + space + connection
    return (
        (header + bytes(12) + b"acsp" + bytes(28) + fixed(*D50)).ljust(128, b"\0") + table + bodies
    )


PROPHOTO = np.array([[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]])
SRGB_TO_XYZ = np.array(
    [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
)
WIDE = profile(
    b"RGB ",
    **{
        f"{c}XYZ": b"XYZ " + bytes(4) + fixed(*xyz)
        for c, xyz in zip("rgb", PROPHOTO.T, strict=True)
    },
    **{f"{c}TRC": b"curv" + struct.pack(">4xIH2x", 1, 512) for c in "rgb"},
)
"""ProPhoto's primaries, with a gamma of 2."""


def in_wide_gamut(colour):
    light = ((np.divide(colour, 255) + 0.055) / 1.055) ** 2.4
    return tuple(round(255 * x**0.5) for x in np.linalg.solve(PROPHOTO, SRGB_TO_XYZ @ light))


def pixels(encoded):
    return np.asarray(photos.decode(encoded))[0].tolist()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGBA", "PNG"), ("RGBA", "TIFF"), ("RGBA", "WEBP"), ("LA", "PNG"), ("PA", "TIFF")],
)
def test_alpha_is_blended_with_white(mode, kind):
    photo = Image.fromarray(COLOURS).convert(mode[:-1])
    alpha = RAMP.T[..., None] / 255
    expected = alpha * np.asarray(photo.convert("RGB")) + (1 - alpha) * 255
    photo.putalpha(Image.fromarray(RAMP.T))
    read = photos.decode(encode(photo, kind, lossless=True))
    assert abs(read - expected).max() <= 1


@pytest.mark.parametrize("mode", ["RGBa", "La"])
def test_premultiplied_alpha_counts_once(mode):
    photo = Image.new(mode, (1, 1), (20,) * (len(mode) - 1) + (51,))
    assert photos.upright(photo).getpixel((0, 0)) == (20 + 204,) * 3


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "chunks"),
    [
        (2, 0, "90", {"tRNS": "0002"}),
        (4, 0, "25", {"tRNS": "0002"}),
        (8, 0, "0255", {"tRNS": "0002"}),
        (16, 0, "0002 5555", {"tRNS": "0002"}),
        (8, 2, "010203 555555", {"tRNS": "0001 0002 0003"}),
        (16, 2, "010002000300 555555555555", {"tRNS": "0100 0200 0300"}),
        (8, 3, "0001", {"PLTE": "010203 555555", "tRNS": "00"}),
        (16, 4, "00020000 5555ffff", {}),
        (16, 6, "0001000200030000 555555555555ffff", {}),
    ],
)
def test_each_kind_of_png_hides_its_clear_pixel(depth, colour_type, row, chunks):
    chunks = {name: bytes.fromhex(body) for name, body in chunks.items()}
    encoded = png(2, 1, depth, colour_type, [bytes.fromhex(row)], **chunks)
    assert pixels(encoded) == [[255] * 3, [85] * 3]


def test_a_gif_hides_its_clear_colour():
    encoded = encode(Image.fromarray(np.uint8([[2, 85]])), "GIF", transparency=2)
    assert pixels(encoded) == [[255] * 3, [85] * 3]


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "palette", "alpha"]
)
def test_a_wide_gamut_is_converted_once(kind):
    colour, file = (200, 70, 60), io.BytesIO()
    photo = Image.new("RGB", (16, 16), in_wide_gamut(colour))
    photo.info["icc_profile"] = WIDE
    if kind == "HEIF":
        pillow_heif.from_pillow(photo).save(file, quality=100)
    elif kind in ("palette", "alpha"):
        (photo.quantize() if kind == "palette" else photo.convert("RGBA")).save(file, "PNG")
    else:
        photo.save(file, kind, quality=100, icc_profile=WIDE, compression="jpeg")
    read = photos.decode_upright(file.getvalue())
    assert difference(read, colour) < 3 < difference(photo, colour)
    assert not read.info
    assert photos.upright(read) is read


def test_a_grey_profile_is_applied():
    encoded = encode(Image.new("L", (1, 1), 55), icc_profile=profile(b"GRAY", kTRC=LINEAR))
    assert difference(photos.decode(encoded), 128) <= 1


def test_a_cmyk_profile_is_applied():
    """Of a press on which one full ink gives a lightness of 50, and all four give black."""
    identity, grid = bytes(range(256)), bytes([255, 128, 128] + [128] * 42 + [0, 128, 128])
    header = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + fixed(*np.eye(3).flat)
    press = profile(b"CMYK", b"Lab ", A2B0=header + identity * 4 + grid + identity * 3)
    encoded = encode(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG", icc_profile=press)
    assert difference(photos.decode(encoded), 119) <= 2


@pytest.mark.parametrize(
    "icc", [None, SRGB, b"junk", WIDE[:150], profile(b"GRAY", kTRC=LINEAR)], ids=range(5)
)
def test_srgb_and_unusable_profiles_cost_nothing(icc):
    photo = Image.open(io.BytesIO(encode(Image.fromarray(COLOURS), icc_profile=icc)))
    assert srgb.convert(photo) is photo
    assert difference(photo, COLOURS) == 0


@pytest.mark.parametrize(
    ("dtype", "least", "step"),
    [
        ("u2", 0, 1),
        ("u2", 15, 16),
        ("u2", 0, 64),
        ("u2", 29_000, 3),
        ("i4", -900, 9),
        ("i4", 0, 4096),
        ("f4", 18.5, 0.07),
        ("f4", -20, 0.5),
        ("f4", 290, 0.1),
    ],
)
def test_a_narrow_or_unusual_range_is_stretched(dtype, least, step):
    values = (least + step * RAMP.astype(float)).astype(dtype)
    assert difference(photos.decode(encode(Image.fromarray(values), "TIFF")), RAMP[..., None]) == 0


@pytest.mark.parametrize(
    ("least", "dead", "shown"), [(29_000, 0, 0), (29_000, 65535, 255), (8000, 0, 0)]
)
def test_a_dead_pixel_does_not_stop_the_stretch(least, dead, shown):
    expected = np.tile(RAMP, (2, 2))
    values = least + 3 * expected.astype(np.uint16)
    values[5, 5], expected[5, 5] = dead, shown
    assert difference(photos.decode(encode(Image.fromarray(values))), expected[..., None]) == 0


@pytest.mark.parametrize("scale", [16, 257])
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_deep_colour_is_read_as_deep_grey_is(suffix, scale):
    encoded = cv2.imencode(suffix, COLOURS[..., ::-1] * np.uint16(scale))[1].tobytes()
    assert difference(photos.decode(encoded), COLOURS) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.float32([20, np.nan, 22, np.inf, 30, -np.inf]), [0, 0, 51, 255, 255, 0]),
        (np.float32([np.nan]), [0]),
        (np.uint16([128, 128]) * 257, [128, 128]),
        (np.uint16([60, 140]) * 257, [60, 140]),
    ],
)
def test_gaps_and_flat_or_dull_photos_keep_their_place(values, expected):
    assert pixels(encode(Image.fromarray(values[None]), "TIFF")) == [[x] * 3 for x in expected]


def test_a_cut_off_deep_photo_is_refused():
    encoded = cv2.imencode(".png", COLOURS * np.uint16(251))[1].tobytes()
    with pytest.raises(OSError, match="truncated"):
        photos.decode(encoded[: len(encoded) // 2])
