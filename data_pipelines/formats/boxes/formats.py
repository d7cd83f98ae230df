"""COCO results, our JSON Lines and YOLO's text files, each as a list of entries."""

import io
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.entries import GivenBox, PhotoBoxes, to_detection
from data_pipelines.formats.coco import Index
from data_pipelines.formats.files import json_lines, normalise, read_text
from data_pipelines.formats.instances import Box
from data_pipelines.taxonomy import Id

FORMATS = (
    "Give a JSON list in COCO's results format, JSON Lines as `diabolo predict` writes them, "
    "or YOLO's text files (docs/predict.md)."
)
OTHERS = {
    r'\{.*"bboxes"': "mmdetection's JSON for one photo",
    r'\{.*"(annotations|images|licenses)"': "a COCO instances file",
    r'\{.*"shapes"': "LabelMe's JSON",
    r'\{.*"predictions"': "Roboflow's JSON",
    r'\[.*"x1"': "Ultralytics' to_json",
    r'\[.*"xmin"': "the output of a Transformers pipeline or of YOLOv5's pandas",
    r'\[.*"data"': "a Label Studio export",
    r"<": "XML, such as Pascal VOC's",
    r"[^\[{\n]*,": "CSV, such as MOT's",
}
"""How formats that are not read begin."""


class _BoxLine(msgspec.Struct):
    image: str
    instances: list[dict[str, Any]]
    frame: int | None = None
    width: int | None = None
    height: int | None = None


class _CocoResult(msgspec.Struct, gc=False):
    bbox: Box
    category_id: Id
    category_name: str = ""
    image_id: Id | None = None
    file_name: str = ""
    score: float | None = None
    confidence: float | None = None
    meta: Any = None


def read_entries(path: Path, index: Index | None, stems: Container[str]) -> list[PhotoBoxes]:
    """Of a folder, only the files with one of those stems are opened."""
    if path.is_dir():
        if not (files := sorted(path.rglob("[!.]*.txt"))):
            other = min([*path.glob("[!.]*.json"), *path.glob("[!.]*.xml")], default=None)
            raise _unknown(path, "it holds no .txt file", read_text(other) if other else "")
        named = {file: file.relative_to(path).with_suffix("").as_posix() for file in files}
        return [
            _from_yolo(file, name, read_text(file) if normalise(file.stem) in stems else "")
            for file, name in named.items()
            if file.name != "classes.txt"
        ]
    text = read_text(path)
    if (start := text.lstrip()[:1]) == "[":
        return _from_coco(path, text, index)
    if start == "{":
        return list(_from_lines(path, text))
    if path.suffix.lower() != ".txt":
        raise _unknown(path, "it is in no format that is read" if start else "it is empty", text)
    return [_from_yolo(path, path.stem, text)]


def _from_coco(path: Path, text: str, index: Index | None) -> list[PhotoBoxes]:
    try:
        results = msgspec.json.decode(text, type=list[_CocoResult], strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unknown(path, error, text) from None
    images = {str(each.id): each for each in index.images} if index else {}
    entries: dict[str, PhotoBoxes] = {}
    for number, each in enumerate(results, 1):
        id, size = str(each.image_id), None
        photo = (each.file_name or id).strip()
        score = each.confidence if each.score is None else each.score
        if score is None or (each.image_id is None and not each.file_name):
            raise _unknown(path, f'box {number} needs an "image_id" and a "score"', "")
        if index and not each.file_name:
            if id not in images:
                raise UserError(f"{path}: --box-photos lacks image_id {id}. Give the right file.")
            photo, size = images[id].file_name or id, (images[id].width, images[id].height)
        if photo not in entries:
            entries[photo] = PhotoBoxes(photo, f"{path}, photo {photo}", [], size=size)
        x, y, width, height = each.bbox
        box = x, y, round(x + width, 6), round(y + height, 6)
        label = each.category_name or each.category_id
        entries[photo].detections.append(GivenBox(box, label, score, each.meta))
    return list(entries.values())


def _from_lines(path: Path, text: str) -> Iterator[PhotoBoxes]:
    for number, content in json_lines(path, io.StringIO(text)):
        where = f"{path}, line {number}"
        try:
            line = msgspec.json.decode(content, type=_BoxLine, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise _unknown(where, error, "" if '"instances"' in text else text) from None
        size = (line.width, line.height) if line.width and line.height else None
        detections = [to_detection(each, where) for each in line.instances]
        yield PhotoBoxes(line.image, where, detections, line.frame, size)


def _from_yolo(path: Path, photo: str, text: str) -> PhotoBoxes:
    """Ultralytics adds the score with `save_conf`, and then the track's id when it tracks."""
    detections = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        try:
            label, x, y, width, height, *rest = map(float, line.split())
            fits = all(-0.5 <= value <= 1.5 for value in (x, y, width, height))
            if not fits or len(rest) > 2 or not all(map(float.is_integer, (label, *rest[1:]))):
                raise ValueError
        except ValueError:
            raise _unknown(
                f"{path}, line {number}",
                "YOLO's lines are `class x_centre y_centre width height [score]`, in fractions of "
                "the photo, without polygons or keypoints",
                text,
            ) from None
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        track = int(rest[1]) if rest[1:] else None
        meta = None if track is None else {"track_id": track}
        detections.append(GivenBox(box, int(label), rest[0] if rest else 1.0, meta, track))
    return PhotoBoxes(photo, str(path), detections, normalised=True)


def _unknown(where: object, fault: object, text: str) -> UserError:
    start = text[:100_000].lstrip()
    for pattern, name in OTHERS.items():
        if re.match(pattern, start, re.DOTALL):
            return UserError(f"{where}: this seems to be {name}, which is not read. {FORMATS}")
    return UserError(f"{where}: {fault}. {FORMATS}")
