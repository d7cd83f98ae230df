"""Marks: short digests by which a photo is known again, wherever it lies and whatever its name."""

import hashlib
import math

from data_pipelines.datasets import Dataset
from data_pipelines.media import photos
from data_pipelines.scene import Scene

SIZE = 8
"""The bytes of a mark."""
CONTENT_SIZE = 2 * SIZE
COCO_IDS = 1_000_000
"""A larger number in a name is a date or a serial number."""


def mark(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:SIZE]


def pieces(joined: bytes, size: int = SIZE) -> list[bytes]:
    return [joined[start : start + size] for start in range(0, len(joined), size)]


def of_content(encoded: bytes) -> bytes:
    """Two marks: of the file, which no decoder changes, and of its pixels, without metadata."""
    with photos.opened(encoded) as photo:
        plain = photo if photo.mode.startswith(("I", "F")) else photo.convert("RGBA")
        return mark(encoded) + mark(b"%d %d " % plain.size + plain.tobytes())


def of_id(dataset: Dataset, scene: Scene) -> tuple[list[bytes], list[bytes]]:
    """The marks that a photo's COCO id leaves in a model, and those under which it is sought.

    Frames may be numbered as COCO's photos are. So the shape must agree too, and a user's photos
    are matched by name only with a benchmark's, never with each other.
    """
    if (number := dataset.coco_id(scene.id)) is None or number >= COCO_IDS:
        return [], []
    shape = round(10 * math.log(scene.width / scene.height))
    stated, named = (mark(b"%s %d %d" % (kind, number, shape)) for kind in (b"id", b"name"))
    return ([named], [stated]) if dataset.is_label_file else ([stated], [stated, named])


def of_group(group: str) -> list[bytes]:
    """A bare number means nothing outside its own file."""
    return [] if not group or group.isdecimal() else [mark(group.encode(errors="replace"))]
