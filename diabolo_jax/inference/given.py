"""Another detector's boxes, from Python or from a file."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.classes import spell
from data_pipelines.formats.boxes.entries import PhotoBoxes, check, malformed, to_detection
from data_pipelines.formats.boxes.reader import BoxFile, Say, in_classes, read_boxes, report_bare
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.formats.instances import Instance
from data_pipelines.media.addresses import is_address
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.inference.inputs import is_video

Boxes = Iterable[Instance | Mapping[str, Any]]
"""One photo's. A mapping has `box`, `label` and, if you like, `score`, `meta` and `track`."""


def from_instances(boxes: Boxes, taxonomy: Taxonomy) -> PhotoBoxes:
    try:
        given = [vars(each) if isinstance(each, Instance) else each for each in boxes]
        detections = [to_detection(_plain(each), "boxes") for each in given]
    except (TypeError, ValueError, AttributeError) as error:
        raise malformed("boxes", error) from None
    if numbers := [each.label for each in detections if isinstance(each.label, int)]:
        raise UserError(f"boxes: give each class by its name, not as a number like {numbers[0]}.")
    check(entry := PhotoBoxes("", "boxes", detections))
    names = spell({each.label: str(each.label) for each in detections}, taxonomy)
    return in_classes([entry], names, taxonomy, lambda text: warn(f"boxes: {text}"))[0]


def from_file(
    inputs: Iterable[Any],
    taxonomy: Taxonomy,
    boxes: str | os.PathLike | BoxFile | None,
    *about: str | os.PathLike | None,
) -> tuple[Iterable[Any], BoxFile | None]:
    """The inputs, still unspent, and their boxes. `about` has the rest of a `BoxSource`."""
    if not isinstance(boxes, str | os.PathLike):
        if any(about) or not isinstance(boxes, BoxFile | None):
            raise UserError("Give `boxes` as a file. For a list, use `detector(image, boxes=...)`.")
        return inputs, boxes
    listed = []
    for each in inputs:
        if not isinstance(each, str | UserError) or is_address(each):
            raise UserError("A file of boxes needs files. Use `detector(image, boxes=...)`.")
        listed.append(each)
    source = BoxSource(os.fspath(boxes), *(os.fspath(each) if each else None for each in about))
    files = [each for each in listed if isinstance(each, str)]
    return listed, boxes_for_files(source, taxonomy, files, warn)


def boxes_for_files(
    source: BoxSource, taxonomy: Taxonomy, files: Sequence[str], say: Say
) -> BoxFile:
    """The boxes of those photos and videos."""
    videos = set(filter(is_video, files))
    boxes = read_boxes(source, taxonomy, {file: file for file in files}, say, videos)
    report_bare(source.path, files, boxes, say)
    return boxes


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Detectors give arrays and tensors, and lists of their scalars."""
    plain = {
        key: value.tolist() if key != "meta" and hasattr(value, "tolist") else value
        for key, value in fields.items()
    }
    return plain | {"box": [float(corner) for corner in plain.get("box", ())]}
