"""HICO-DET's labels in their three layouts, each read as the same pairs."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.datasets.hico.taxonomy import HICO, PAIRS
from data_pipelines.errors import UserError
from data_pipelines.formats import ppdm
from data_pipelines.formats.files import read_bytes, read_json
from data_pipelines.formats.instances import Box
from data_pipelines.formats.matlab import read_variables
from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Id

VERBS = [*HICO.verb_indices]
ALLOWED = frozenset(PAIRS)


class Pair(NamedTuple):
    """The boxes hold their first and last pixels, counted from 1."""

    person: Box
    target: Box
    name: tuple[str, str]
    """The verb and the target's class."""


class Photo(NamedTuple):
    name: str
    size: tuple[int, int] | None
    pairs: list[Pair]

    def scene(self) -> Scene:
        """Each pair has its own two boxes, which keeps their order: ties in scoring go by it.

        Without a size, the scene ends where its boxes do.
        """
        boxes = [(x1 - 1, y1 - 1, x2, y2) for pair in self.pairs for x1, y1, x2, y2 in pair[:2]]
        width, height = (math.ceil(max((box[at] for box in boxes), default=1)) for at in (2, 3))
        classes = [HICO.class_indices[x] for pair in self.pairs for x in ("person", pair.name[1])]
        verbs = enumerate(HICO.verb_indices[pair.name[0]] for pair in self.pairs)
        rows = [(2 * place, verb, 2 * place + 1, NONE) for place, verb in verbs]
        return Scene.of(self.name, None, self.size or (width, height), boxes, classes, rows)


class _Pairs(msgspec.Struct, gc=False):
    boxes_h: list[Box]
    boxes_o: list[Box]
    object: list[int]
    verb: list[int]


class _Lists(msgspec.Struct):
    filenames: list[str]
    size: list[tuple[int, int]]
    annotation: list[_Pairs]
    objects: list[str]
    verbs: list[str]


def holds_labels(path: Path) -> bool:
    return bool(re.search(rb'^MATLAB|"(hoi_annotation|boxes_h)"', read_bytes(path)))


def read_photos(path: Path, part: str = "test") -> list[Photo]:
    """The content tells the layout. Only the official file has both parts, `train` and `test`."""
    reader = {b"[": _ppdm, b"{": _lists}.get(read_bytes(path).lstrip()[:1])
    try:
        photos = list(reader(path) if reader else _official(path, part))
        if strays := {pair.name for photo in photos for pair in photo.pairs} - ALLOWED:
            raise KeyError(" ".join(min(strays)))
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is not HICO-DET's labels, or is damaged ({type(error).__name__}: {error}). "
            "Fetch it again (docs/data.md), or name labels of your own with --config.data.labels."
        ) from None
    if len({photo.name for photo in photos}) < len(photos):
        raise UserError(f"{path} lists a photo twice. Keep all of a photo's labels in one place.")
    return photos


def read_tags(path: Path) -> dict[Id, np.ndarray]:
    """From `anno.mat`: the classes of the objects that each test photo is known to hold."""
    names, table = read_variables(path, "list_test", "anno_test")
    if table.shape != (len(PAIRS), names.size):
        raise UserError(f"{path} is not HICO-DET's: anno_test is {table.shape}. Fetch it again.")
    objects = np.array([HICO.class_indices[label] for _, label in PAIRS], np.int32)
    columns = zip(names.flat, table.T == 1, strict=True)
    return {name.item(): np.unique(objects[present]) for name, present in columns}


def _ppdm(path: Path) -> Iterator[Photo]:
    for photo in ppdm.read_photos(path):
        # The training boxes alone count from 0.
        shift = bool(re.search(r"train2015_\d+\.", photo.file_name))
        boxes: dict[int | None, Any] = {
            index: (tuple(corner + shift for corner in box.bbox), int(box.category_id))
            for index, box in enumerate(photo.annotations)
        }
        pairs = []
        for pair in photo.hoi_annotation or ():
            (person, _), (target, label) = boxes[pair.subject_id], boxes[pair.object_id]
            pairs.append(Pair(person, target, (_at(VERBS, pair.category_id), COCO_CLASSES[label])))
        yield Photo(photo.file_name, None, pairs)


def _lists(path: Path) -> Iterator[Photo]:
    file = read_json(path, _Lists, "HICO-DET's labels (docs/data.md)")
    objects = [name.replace("_", " ") for name in file.objects]
    for name, size, labels in zip(file.filenames, file.size, file.annotation, strict=True):
        rows = zip(*msgspec.structs.astuple(labels), strict=True)
        pairs = [Pair(a, b, (file.verbs[verb], objects[label])) for a, b, label, verb in rows]
        yield Photo(name, size, pairs)


def _official(path: Path, part: str) -> Iterator[Photo]:
    def boxes(struct: np.ndarray) -> list[Any]:
        return [tuple(box[key].item() for key in ("x1", "y1", "x2", "y2")) for box in struct.flat]

    (photos,) = read_variables(path, f"bbox_{part}")
    for photo in photos.flat:
        pairs = []
        for hoi in (each for each in photo["hoi"].flat if not each["invis"].item()):
            people, targets = boxes(hoi["bboxhuman"]), boxes(hoi["bboxobject"])
            name, links = _at(PAIRS, hoi["id"].item()), hoi["connection"].tolist()
            pairs += [Pair(_at(people, who), _at(targets, what), name) for who, what in links]
        width, height = (int(photo["size"][0, 0][key].item()) for key in ("width", "height"))
        yield Photo(photo["filename"].item(), (width, height), pairs)


def _at(values: Any, number: float | str) -> Any:
    """Counted from 1."""
    if not 0 < int(number) <= len(values):
        raise IndexError(f"the number {number} is not from 1 to {len(values)}")
    return values[int(number) - 1]
