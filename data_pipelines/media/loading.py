"""Loads an open photo's pixels, also in the few cases where Pillow alone loses some."""

import re

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from data_pipelines.media import jpeg, srgb

DEEP_COLOUR = re.compile(r"\b(RGBA?|LA);16[BLN]")
"""Among Pillow's raw modes."""
SHALLOW_WHITES = {"L;2": 3, "L;4": 15}


def load(photo: Image.Image) -> Image.Image:
    """Nearly always the photo itself."""
    if not isinstance(photo, ImageFile) or not photo.tile or not (file := photo.fp):
        photo.load()
        return photo
    raw_mode = str(photo.tile[0].args)
    if DEEP_COLOUR.search(raw_mode) and _suits_opencv(photo):
        file.seek(0)
        if deep := _deep_colour(file.read()):
            deep.info["icc_profile"] = photo.info.get("icc_profile")
            return deep
    # Pillow scales a PNG's shallow grey to 8 bits, but not the level that is transparent.
    if (white := SHALLOW_WHITES.get(raw_mode)) and white >= photo.info.get("transparency", 255):
        photo.info["transparency"] *= 255 // white
    try:
        photo.load()
    except OSError:
        if photo.format not in ("JPEG", "MPO"):
            raise
        file.seek(0)
        return jpeg.without_end(file.read(), photo)
    return photo


def _suits_opencv(photo: ImageFile) -> bool:
    """It reads the first page, and garbles a TIFF that has a plane for each channel."""
    is_planar = getattr(photo, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration) == 2
    return not photo.tell() and not is_planar


def _deep_colour(encoded: bytes) -> Image.Image | None:
    """Of 16 bits Pillow keeps the upper 8, in which a narrow range is lost."""
    import cv2

    bgra = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    return None if bgra is None else srgb.from_samples(bgra[..., [2, 1, 0, 3][: bgra.shape[2]]])
