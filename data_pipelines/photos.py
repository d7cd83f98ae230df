"""Decodes photos, and fits them into the model's square."""

import io

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from data_pipelines.batch import MEAN_COLOUR

Size = tuple[int, int]
"""Width and height."""

Pixels = UInt8[np.ndarray, "height width 3"]


def decode(encoded: bytes, at_least: Size | None = None) -> Image.Image:
    """The stored pixels as 8-bit RGB, whatever EXIF says about turning them.

    Given `at_least`, a JPEG may come out smaller than it is stored, which is quicker.
    """
    photo: Image.Image = Image.open(io.BytesIO(encoded))
    photo.draft(None, at_least)
    photo.load()
    if photo.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey instead of scaling it.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    # Pillow warns about a palette's transparency, which is dropped here like any other alpha.
    photo.info.pop("transparency", None)
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def stored_size(encoded: bytes) -> Size:
    """The size in the photo's header."""
    return Image.open(io.BytesIO(encoded)).size


def fit(width: int, height: int, side: int) -> Size:
    """The largest size of that aspect within a square, rounded down as effdet does."""
    longest = max(width, height)
    return max(1, width * side // longest), max(1, height * side // longest)


def resize(photo: Image.Image, size: Size) -> Pixels:
    """With the filter that the published weights were scored with."""
    return np.asarray(photo.resize(size, Image.Resampling.BILINEAR))


def paste(pixels: Pixels, square: Pixels) -> None:
    """Fills the square with the pixels, top left, and the rest of it with the mean colour."""
    height, width, _ = pixels.shape
    # Repeating a whole row is many times quicker than repeating a pixel.
    row = np.full((len(square), 3), MEAN_COLOUR, np.uint8)
    square[:height, :width] = pixels
    square[:height, width:] = row[width:]
    square[height:] = row
