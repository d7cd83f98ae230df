"""The layout of PPDM and QPIC: a list of photos, whose classes and verbs are numbers."""

from pathlib import Path

import msgspec

from data_pipelines.formats.files import read_json
from data_pipelines.formats.instances import Box


class Annotation(msgspec.Struct, gc=False):
    bbox: Box
    category_id: int | str


class Pair(msgspec.Struct, gc=False):
    subject_id: int
    category_id: int | str
    object_id: int | None = None
    """-1 is no target."""


class Photo(msgspec.Struct, gc=False):
    file_name: str
    annotations: list[Annotation]
    hoi_annotation: list[Pair] | None = None


def read_photos(path: Path, unique_keys: bool = False) -> list[Photo]:
    return read_json(path, list[Photo], "in the PPDM layout (docs/labels.md)", unique_keys)
