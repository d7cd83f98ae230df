"""Another detector's boxes, from Python or from a file."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.photos import Size
from data_pipelines.readers.boxes.source import BoxSource
from data_pipelines.readers.coco import Results, read_results
from data_pipelines.readers.files import read_json
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.api.inputs import is_video
from diabolo_jax.results.result import Instance

Boxes = Iterable[Instance | Mapping[str, Any]]
"""One photo's. A mapping has `box`, `label` and, if it is not 1, `score`."""


class Given(NamedTuple):
    results: Results
    size: Size | None = None
    """Of the photo that they were found on, where the file tells."""


NOTHING = Given(Results(np.zeros((0, 4)), np.zeros(0, np.int32), np.zeros(0)))


class BoxFile(dict[tuple[str, int | None], Given]):
    """By input file and frame. Where it has no entry, the detector found nothing."""

    def __missing__(self, key: tuple[str, int | None]) -> Given:
        return NOTHING


class _Line(msgspec.Struct):
    image: str
    instances: list[Instance]
    frame: int | None = None
    width: int | None = None
    height: int | None = None


class _OnPhoto(msgspec.Struct, gc=False):
    image_id: Id


def from_instances(boxes: Boxes, taxonomy: Taxonomy, where: str = "boxes") -> Results:
    try:
        instances = [each if isinstance(each, Instance) else Instance(**each) for each in boxes]
        corners = np.array([each.box for each in instances], float).reshape(len(instances), 4)
        scores = np.array([1 if each.score is None else each.score for each in instances], float)
        labels = [_tidy(each.label) for each in instances]
    except (TypeError, ValueError, AttributeError):
        raise UserError(
            f'{where}: give each box as {{"box": [x1, y1, x2, y2], "label": NAME, "score": S}}.'
        ) from None
    if unknown := [label for label in labels if label not in taxonomy.classes]:
        raise UserError(
            f"{where}: the model has no class {unknown[0]!r}. Rename or remove that box. "
            f"Its classes are {', '.join(taxonomy.classes)}."
        )
    classes = np.array([taxonomy.classes.index(label) for label in labels], np.int32)
    return _checked(Results(corners, classes, scores), where)


def boxes_for_files(
    source: BoxSource, taxonomy: Taxonomy, files: Sequence[str], say: Callable[[str], object]
) -> BoxFile:
    """`say` hears of whatever is left out."""
    path = Path(source.path).expanduser()
    boxes = read_boxes(path, taxonomy, files)
    if bare := sorted(set(files) - {file for file, _ in boxes}):
        say(f"{path} has no boxes for {len(bare):,} of {len(files):,} inputs, such as {bare[0]}.")
    return boxes


def read_boxes(path: Path, taxonomy: Taxonomy, files: Sequence[str]) -> BoxFile:
    """The boxes of those photos and videos, from COCO's results format or from our JSON Lines."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8 text")
        raise UserError(f"Cannot read {path}: {reason}.") from None
    if text.lstrip().startswith("["):
        boxes, rule = _from_coco(path, taxonomy, files), "image_id must be a photo's name or number"
    else:
        boxes, rule = _from_lines(path, text, taxonomy, files), '"image" must be its path or name'
    if files and not boxes:
        raise UserError(f"{path} has boxes for none of the inputs, such as {files[0]}: {rule}.")
    return boxes


def _checked(results: Results, where: str) -> Results:
    boxes, _, scores = results
    if not ((scores >= 0) & (scores <= 1)).all():
        raise UserError(f"{where}: scores must be from 0 to 1, not percentages or logits.")
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= boxes[:, :2]).all()):
        raise UserError(
            f"{where}: a box ends before it begins, or is not finite. Give [x1, y1, x2, y2], "
            "or in COCO's format [x, y, width, height]."
        )
    if 0 < boxes.max(initial=0) <= 1.01:
        raise UserError(f"{where}: no coordinate is over 1. Give pixels, not shares of the photo.")
    return results


def _from_coco(path: Path, taxonomy: Taxonomy, files: Sequence[str]) -> BoxFile:
    """An id is a file's name, with or without its suffix, or else the last number in that."""
    named = {str(each.image_id) for each in read_json(path, list[_OnPhoto], "a COCO results file")}
    ids = {_tidy(id): id for id in named}
    owners: dict[str, str] = {}
    for file in files:
        if is_video(file):
            raise UserError(
                f'{path} cannot name the frames of {file}. Give JSON Lines with a "frame" in each.'
            )
        name = Path(_tidy(file))
        numbers = re.findall(r"0*([0-9]+)", name.stem)
        id = next((ids[key] for key in (name.name, name.stem, *numbers[-1:]) if key in ids), None)
        if id is not None and owners.setdefault(id, file) != file:
            raise _ambiguous(path, f"image_id {id}", owners[id], file)
    found = read_results(path, taxonomy, list(owners))
    return BoxFile(
        ((file, None), Given(_checked(results, f"{path}, photo {id}")))
        for (id, file), results in zip(owners.items(), found, strict=True)
    )


def _from_lines(path: Path, text: str, taxonomy: Taxonomy, files: Sequence[str]) -> BoxFile:
    lines = [
        (where, _decode(content, where))
        for number, content in enumerate(text.split("\n"), 1)
        if content.strip() and (where := f"{path}, line {number}")
    ]
    owners = _owners(path, {line.image for _, line in lines}, files)
    boxes = BoxFile()
    for where, line in lines:
        size = (line.width, line.height) if line.width and line.height else None
        for file in owners[line.image]:
            if is_video(file) == (line.frame is None):
                raise UserError(f'{where}: give a "frame" for a video, and none for a photo.')
            if (file, line.frame) in boxes:
                raise UserError(f"{where}: {file} already has a line. Join the two.")
            boxes[file, line.frame] = Given(from_instances(line.instances, taxonomy, where), size)
    return boxes


def _decode(content: str, where: str) -> _Line:
    try:
        return msgspec.json.decode(content, type=_Line, strict=False)
    except msgspec.DecodeError as error:
        raise UserError(
            f"{where}: {error}. Give lines as `diabolo predict` writes them, or a JSON list in "
            "COCO's results format."
        ) from None


def _owners(path: Path, images: Iterable[str], files: Sequence[str]) -> dict[str, list[str]]:
    """The inputs that each `image` means: by its path, or by its name if that leads nowhere."""
    by_place, by_name = defaultdict(list), defaultdict(list)
    for file in dict.fromkeys(files):
        by_place[os.path.realpath(file)].append(file)
        by_name[_tidy(Path(file).name)].append(file)
    owners = {}
    for image in images:
        written = Path(image.strip().replace("\\", "/"))
        # Lines from standard output have paths from where the command ran.
        places = [os.path.realpath(x) for x in (path.parent / written, written) if x.exists()]
        named = [] if places else by_name[_tidy(written.name)]
        if len(named) > 1:
            raise _ambiguous(path, repr(image), *named[:2])
        owners[image] = next((by_place[place] for place in places if place in by_place), named)
    return owners


def _tidy(name: str) -> str:
    """macOS writes an accent apart from its letter, and other systems together with it."""
    return unicodedata.normalize("NFC", name.strip())


def _ambiguous(path: Path, name: str, first: str, second: str) -> UserError:
    return UserError(
        f"{path}: {name} could mean {first} or {second}. Rename one, or give JSON Lines with paths."
    )
