"""Every form of a photo decodes to the pixels that a viewer shows."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps

from data_pipelines.errors import UserError
from data_pipelines.media import photos
from tests.data_pipelines.made_up import encode
from tests.media import difference, png_that_claims, scene_photo

PHOTO = scene_photo((96, 64))
GREY = np.asarray(PHOTO.convert("L"))


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation_is_applied_once_as_pillow_does(kind, orientation):
    encoded = encode(PHOTO, kind, exif=exif(orientation))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded)))
    upright = photos.decode_upright(encoded)
    assert difference(upright, expected) == 0
    assert photos.upright_size(encoded) == upright.size == photos.upright(upright).size


def test_stored_pixels_are_not_turned():
    encoded = encode(PHOTO, "JPEG", exif=exif(6))
    assert photos.decode(encoded).size == photos.stored_size(encoded) == (96, 64)


def test_a_quick_decoding_is_large_enough_when_upright():
    encoded = encode(PHOTO, "JPEG", exif=exif(6))
    assert photos.decode_upright(encoded, at_least=(32, 48)).size == (32, 48)


def test_heic_is_turned_once_and_not_registered():
    file = io.BytesIO()
    heif = pillow_heif.from_bytes("RGB", PHOTO.size, PHOTO.tobytes())
    heif.save(file, quality=95, exif=exif(6).tobytes())
    assert photos.upright_size(file.getvalue()) == (64, 96)
    assert difference(photos.decode_upright(file.getvalue()), PHOTO.rotate(-90, expand=True)) < 4
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (GREY.astype("<u2") * 257, "PNG"),
        (GREY.astype("<u2") * 257, "PPM"),
        ((GREY.astype("<u2") * 257).astype(">u2"), "TIFF"),
        (GREY.astype(np.int32), "TIFF"),
        (GREY.astype(np.float32), "TIFF"),
        (GREY / np.float32(255), "TIFF"),
    ],
)
def test_deep_grey_is_scaled(values, kind):
    assert difference(photos.decode(encode(Image.fromarray(values), kind)), GREY[..., None]) == 0


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 100_000])
@pytest.mark.parametrize("read", [photos.decode, photos.upright_size])
def test_too_many_pixels_are_refused_from_the_header(read, side):
    with pytest.raises(UserError, match="limit of 120 megapixels"):
        read(png_that_claims(side, side))


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_an_array_is_read_as_its_file_is(mode, scale):
    photo = PHOTO.convert(mode)
    if "A" in mode:
        photo.putalpha(Image.linear_gradient("L").resize(photo.size))
    array = np.asarray(photo) * scale
    read = [photos.from_array(each) for each in (array, np.atleast_3d(array))]
    array[:] = 0
    assert [difference(each, photos.decode(encode(photo))) for each in read] == [0, 0]


@pytest.mark.parametrize(
    "array",
    [GREY / 255, GREY.astype(int), GREY[0], GREY[:0], np.stack([GREY] * 3), GREY[..., None, None]],
)
def test_other_arrays_are_refused(array):
    with pytest.raises(UserError, match=r"of shape|no pixels"):
        photos.from_array(array)
