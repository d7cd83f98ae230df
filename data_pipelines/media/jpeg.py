"""Reads a JPEG that has all of its pixels, and lacks only the marker at its end."""

import io
import re

from PIL import Image

END, PROGRESSIVE_FRAME, SCAN = b"\xff\xd9", b"\xff\xc2", b"\xff\xda"
FILLERS = b"\x00" * 16, b"\xa5" * 16
"""libjpeg reads a few bytes further than it needs."""
COEFFICIENTS = 64


def without_end(encoded: bytes, header: Image.Image) -> Image.Image:
    """No pixel of a whole one depends on what follows the file. Any other raises an OSError."""
    is_progressive = "progressive" in header.info
    # Given the marker, libjpeg makes up what is missing, but a progressive JPEG cannot do without.
    first, second = (
        Image.open(io.BytesIO(encoded.removesuffix(b"\xff") + filler + END * is_progressive))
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
