"""Decodes and encodes photos, and letterboxes them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image

from data_pipelines.batch import MEAN_COLOUR
from data_pipelines.errors import UserError
from data_pipelines.media import loading, srgb

Size = tuple[int, int]
"""Width and height."""

Pixels = UInt8[np.ndarray, "height width 3"]

Encoded = bytes | Path
"""A photo's file, or the content of one."""

MAX_PIXELS = 120_000_000
"""A larger photo is refused from its header. One of this size takes half a gigabyte to decode."""

_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it first"

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What makes a photo upright, by EXIF orientation. From 5 on, width and height change places."""


def decode(encoded: Encoded, at_least: Size | None = None) -> Image.Image:
    """The stored pixels as 8-bit RGB, whatever EXIF says about turning them.

    Given `at_least`, a JPEG may come out smaller than it is stored, which is quicker.
    """
    with opened(encoded) as photo:
        photo.draft(None, at_least)
        return srgb.convert(loading.load(photo))


def decode_upright(encoded: Encoded, at_least: Size | None = None) -> Image.Image:
    """As `decode`, but turned as a viewer shows it."""
    with opened(encoded) as photo:
        if at_least:
            photo.draft(None, _turned(at_least, photo))
        return upright(photo)


def encode(picture: Image.Image, format: str, **options: Any) -> bytes:
    """In memory: given a real file, Pillow takes a short write to a full disk for a whole one."""
    encoded = io.BytesIO()
    picture.save(encoded, format, **options)
    return encoded.getvalue()


def upright(photo: Image.Image) -> Image.Image:
    """An open photo as 8-bit RGB, turned as its EXIF says. It may be the same object."""
    check_size(photo.size)
    rgb, orientation = srgb.convert(loading.load(photo)), _orientation(photo)
    if orientation not in _TURNS:
        return rgb
    turned = rgb.transpose(_TURNS[orientation])
    turned.info = {}  # Or else its EXIF would have it turned again.
    return turned


def from_array(pixels: object) -> Image.Image:
    """A copy as 8-bit RGB, of grey or RGB with or without alpha. Floats have no agreed white."""
    array = np.asarray(pixels)
    is_integer = array.dtype.kind == "u" and array.itemsize <= 2
    if not is_integer or array.ndim < 2 or array.shape[2:] not in {(), (1,), (2,), (3,), (4,)}:
        raise UserError(
            f"it is {array.dtype} of shape {array.shape}. Give a path, a PIL image, or uint8 RGB "
            "of shape (height, width, 3)"
        )
    check_size((array.shape[1], array.shape[0]))
    return srgb.convert(srgb.from_samples(np.atleast_3d(array)))


def stored_size(encoded: Encoded) -> Size:
    """The size in the photo's header."""
    with opened(encoded) as photo:
        return photo.size


def upright_size(encoded: Encoded) -> Size:
    """The size that `decode_upright` gives."""
    with opened(encoded) as photo:
        return _turned(photo.size, photo)


def check_size(size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise UserError(_TOO_LARGE)
    if not all(size):
        raise UserError("it has no pixels")


@contextmanager
def naming_faults(name: object) -> Iterator[None]:
    """Turns whatever goes wrong in decoding into one message that names the photo or video."""
    try:
        yield
    except Image.UnidentifiedImageError:
        raise UserError(f"Cannot read {name}: it is empty, or not an image.") from None
    except Exception as error:  # Decoders raise errors of many kinds.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UserError(f"Cannot read {name}: {reason.strip().rstrip('.')}.") from error


@contextmanager
def opened(encoded: Encoded) -> Iterator[Image.Image]:
    """Reads the header alone. The content tells the format, whatever the file's name."""
    with io.BytesIO(encoded) if isinstance(encoded, bytes) else encoded.open("rb") as file:
        try:
            photo = Image.open(file)
        except Image.DecompressionBombError:
            raise UserError(_TOO_LARGE) from None
        except Image.UnidentifiedImageError as unknown:
            # Registering this format instead would change Pillow for the whole process.
            from pillow_heif import HeifImageFile

            file.seek(0)
            try:
                photo = HeifImageFile(file)
            except SyntaxError:
                raise unknown from None
        check_size(photo.size)
        yield photo


def _orientation(photo: Image.Image) -> int:
    """Pillow turns a TIFF by itself."""
    found = None if photo.format == "TIFF" else photo.getexif().get(ExifTags.Base.Orientation)
    return found if found in _TURNS else 1


def _turned(size: Size, photo: Image.Image) -> Size:
    return size if _orientation(photo) < 5 else (size[1], size[0])


def fit(width: int, height: int, side: int) -> Size:
    """The largest size of that aspect within a square, rounded down as effdet does."""
    longest = max(width, height)
    return max(1, width * side // longest), max(1, height * side // longest)


def resize(photo: Image.Image, size: Size) -> Pixels:
    """With the filter that the published weights were scored with."""
    return np.asarray(photo.resize(size, Image.Resampling.BILINEAR))


def paste(pixels: Pixels, square: Pixels) -> None:
    """Letterboxes: the pixels go top left in the square, and the mean colour fills the rest."""
    height, width, _ = pixels.shape
    # Repeating a whole row is many times quicker than repeating a pixel.
    row = np.full((len(square), 3), MEAN_COLOUR, np.uint8)
    square[:height, :width] = pixels
    square[:height, width:] = row[width:]
    square[height:] = row
