"""Loads an open photo's pixels, also in the few cases where Pillow alone loses some."""

import io
import re

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageFile import ImageFile

from data_pipelines.media import srgb

DEEP_COLOUR = re.compile(r"\b(RGBA?|LA);16[BLN]")
"""Among Pillow's raw modes."""
SHALLOW_WHITES = {"L;2": 3, "L;4": 15}
JPEG_END, PROGRESSIVE_FRAME, SCAN = b"\xff\xd9", b"\xff\xc2", b"\xff\xda"
FILLERS = b"\x00" * 16, b"\xa5" * 16
"""libjpeg reads a few bytes further than it needs."""
COEFFICIENTS = 64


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
        return _jpeg_without_end(file.read(), photo)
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


def _jpeg_without_end(encoded: bytes, header: Image.Image) -> Image.Image:
    """For one that lacks only its end marker: then no pixel depends on what follows the file."""
    is_progressive = "progressive" in header.info
    # Given the marker, libjpeg makes up what is missing, but a progressive JPEG cannot do without.
    first, second = (
        Image.open(io.BytesIO(encoded.removesuffix(b"\xff") + filler + JPEG_END * is_progressive))
        for filler in FILLERS
    )
    lacks_scans = is_progressive and _finished(encoded) < COEFFICIENTS * len(header.getbands())
    if lacks_scans or first.tobytes() != second.tobytes():
        raise OSError("image file is truncated")
    return first


def _finished(encoded: bytes) -> int:
    """How many coefficients have a scan for their last bit (ITU-T T.81, B.2.3)."""
    scans, count = encoded[encoded.rfind(PROGRESSIVE_FRAME) :], 0
    for found in re.finditer(SCAN + rb"\0(.)(.)", scans, re.DOTALL):
        end = found.start() + len(SCAN) + ord(found[1])
        first, last, bits = scans[end - 3 : end].ljust(3, b"\xff")
        count += ord(found[2]) * (last - first + 1) * (bits % 16 == 0)
    return count
