"""Short hashes by which a photo is known again, wherever it lies and whatever its name.

A copy that was saved anew or resized has other pixels, and is known by its perceptual hash and its
boxes. The frames of a fixed camera may share both, but they come in numbers: what resembles several
training photos is taken for a copy of none.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from data_pipelines.datasets import Dataset
from data_pipelines.media import photos
from data_pipelines.scene import Scene

SIZE, CONTENT_SIZE, PHASH_SIZE, SIGNATURE_SIZE = 8, 16, 8, 16
"""In bytes. A signature has 5 for the boxes, then the pHash, and 3 that tell equal ones apart."""
COCO_IDS = 1_000_000
"""A larger number in a name is a date or a serial number."""
BITS_APART = 6
LEVELS_APART = 2
"""Of the 255 across the photo, for the mean of each coordinate."""

_COSINES = np.cos(np.outer(np.arange(1, 9), np.arange(32) + 0.5) * np.pi / 32)


def _hash(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:SIZE]


def pieces(joined: bytes, size: int = SIZE) -> list[bytes]:
    return [joined[start : start + size] for start in range(0, len(joined), size)]


def of_content(encoded: bytes) -> bytes:
    """Two hashes: of the file, which no decoder changes, and of its pixels, without metadata."""
    with photos.opened(encoded) as photo:
        plain = photo if photo.mode.startswith(("I", "F")) else photo.convert("RGBA")
        return _hash(encoded) + _hash(b"%d %d " % plain.size + plain.tobytes())


def of_id(dataset: Dataset, scene: Scene) -> tuple[list[bytes], list[bytes]]:
    """The hashes that a photo's COCO id leaves in a model, and those under which it is sought.

    Frames may be numbered as COCO's photos are. So the shape must agree too, and a user's photos
    are matched by name only with a benchmark's, never with each other.
    """
    if (number := dataset.coco_id(scene.id)) is None or number >= COCO_IDS:
        return [], []
    shape = round(10 * math.log(scene.width / scene.height))
    stated, named = (_hash(b"%s %d %d" % (kind, number, shape)) for kind in (b"id", b"name"))
    return (
        ([named], [stated])
        if dataset.is_label_file
        else ([stated], [stated, named, of_labels(number)])
    )


def of_labels(coco_id: object) -> bytes:
    """For labels without a photo, whose shape is not known."""
    return _hash(f"labels {coco_id}".encode())


def of_group(group: str) -> list[bytes]:
    """A bare number means nothing outside its own file."""
    return [] if not group or group.isdecimal() else [_hash(group.encode(errors="replace"))]


def phash(encoded: bytes) -> bytes:
    """A perceptual hash (pHash): the signs of 64 low frequencies."""
    grey = photos.decode(encoded, at_least=(128, 128)).convert("L")
    small = np.asarray(grey.resize((32, 32), Image.Resampling.LANCZOS), float)
    return np.packbits(_COSINES @ small @ _COSINES.T > 1).tobytes()


def signature(scene: Scene, phash: bytes, content: bytes) -> bytes:
    if not phash or not len(scene.boxes):
        return b""
    means = (scene.boxes / ((scene.width, scene.height) * 2)).clip(0, 1).mean(axis=0)
    return bytes([len(scene.boxes) % 256, *(round(255 * x) for x in means)]) + phash + content[-3:]


def are_copies(signatures: Sequence[bytes], training: bytes) -> list[bool]:
    """`training` holds signatures, sorted and joined."""
    count = len(training) // SIGNATURE_SIZE
    known = np.frombuffer(training, np.uint8, count * SIGNATURE_SIZE).reshape(-1, SIGNATURE_SIZE)
    keys = known[:, :2].astype(int) @ (256, 1)

    def is_copy(signature: bytes) -> bool:
        ours, key = np.frombuffer(signature, np.uint8), int.from_bytes(signature[:2])
        near = known[slice(*np.searchsorted(keys, [key - LEVELS_APART, key + LEVELS_APART + 1]))]
        near = near[(abs(near[:, 1:5].astype(int) - ours[1:5]) <= LEVELS_APART).all(axis=1)]
        apart = np.unpackbits(near[:, 5:13] ^ ours[5:13], axis=1).sum(axis=1)
        return bool((apart <= BITS_APART).sum() == 1)

    return [bool(each) and is_copy(each) for each in signatures]
