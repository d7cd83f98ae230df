"""Knows a user's photo again after it was saved anew or resized, which changes its pixels.

A copy looks the same and has the same boxes. So may the frames of a fixed camera, but they come in
numbers: what resembles several learned photos is taken for a copy of none.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from data_pipelines.media import photos
from data_pipelines.scene import Scene

LOOK_SIZE, SIZE = 8, 16
"""In bytes. A likeness has 5 for the boxes, then the look, and 3 that tell equal ones apart."""
BITS_APART = 6
LEVELS_APART = 2
"""Of the 255 across the photo, for the mean of each coordinate."""

_COSINES = np.cos(np.outer(np.arange(1, 9), np.arange(32) + 0.5) * np.pi / 32)


def look(encoded: bytes) -> bytes:
    """A perceptual hash (pHash): the signs of 64 low frequencies."""
    grey = photos.decode(encoded, at_least=(128, 128)).convert("L")
    small = np.asarray(grey.resize((32, 32), Image.Resampling.LANCZOS), float)
    return np.packbits(_COSINES @ small @ _COSINES.T > 1).tobytes()


def likeness(scene: Scene, look: bytes, content: bytes) -> bytes:
    if not look or not len(scene.boxes):
        return b""
    means = (scene.boxes / ((scene.width, scene.height) * 2)).clip(0, 1).mean(axis=0)
    return bytes([len(scene.boxes) % 256, *(round(255 * x) for x in means)]) + look + content[-3:]


def are_copies(likenesses: Sequence[bytes], learned: bytes) -> list[bool]:
    """`learned` holds likenesses, sorted and joined."""
    known = np.frombuffer(learned, np.uint8, len(learned) // SIZE * SIZE).reshape(-1, SIZE)
    keys = known[:, :2].astype(int) @ (256, 1)

    def is_copy(likeness: bytes) -> bool:
        ours, key = np.frombuffer(likeness, np.uint8), int.from_bytes(likeness[:2])
        near = known[slice(*np.searchsorted(keys, [key - LEVELS_APART, key + LEVELS_APART + 1]))]
        near = near[(abs(near[:, 1:5].astype(int) - ours[1:5]) <= LEVELS_APART).all(axis=1)]
        apart = np.unpackbits(near[:, 5:13] ^ ours[5:13], axis=1).sum(axis=1)
        return bool((apart <= BITS_APART).sum() == 1)

    return [bool(each) and is_copy(each) for each in likenesses]
