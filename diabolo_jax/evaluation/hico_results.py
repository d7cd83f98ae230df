"""Results on HICO-DET as files: `predict`'s lines, or the official code's 80 `.mat` files."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np
from jaxtyping import Float, Int

from data_pipelines.datasets.hico import ANY_SIZE
from data_pipelines.datasets.hico.release import TEST_PHOTOS
from data_pipelines.datasets.hico.taxonomy import HICO, PAIRS
from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.formats.files import json_lines, located, reading, refuse_repeated_keys
from data_pipelines.formats.matlab import encode_cells, read_variables
from data_pipelines.formats.own.entries import LabelLine
from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Id
from diabolo_jax.evaluation.lines import THRESHOLDED, check_size, holds_lines
from diabolo_jax.evaluation.predictions import Predictions
from diabolo_jax.files import replacing

_VERBS = np.array([HICO.verb_indices[verb] for verb, _ in PAIRS])
_OBJECTS = np.array([HICO.class_indices[name] for _, name in PAIRS])
CLASSES = np.full((len(HICO.verbs) + 1, len(HICO.classes) + 1), NONE, np.int16)
"""By verb and object. The extra row and column take NONE to NONE."""
CLASSES[_VERBS, _OBJECTS] = np.arange(len(PAIRS))

FILES = [f"detections_{number:02}.mat" for number in range(1, len(HICO.classes) + 1)]
LINES = (".jsonl", ".json")

Part = tuple[list[Id], Int[np.ndarray, " n"], Float[np.ndarray, "n 9"]]
"""Some triplets: their photos, their classes, and their two boxes and score."""


def read(path: Path, labels: Split) -> Predictions:
    """Boxes are taken as they are, unclipped, and there is no cap on their number."""
    if is_lines := holds_lines(path):
        parts = list(_read_lines(path, labels.scenes))
    elif path.is_dir() or path.name in FILES:
        parts = list(_read_folder(path if path.is_dir() else path.parent, labels.scenes))
    else:
        raise UserError(
            f"{path} holds no results for HICO-DET. Give predict's lines, or the folder of "
            f"{FILES[0]} to {FILES[-1]}. Rows for V-COCO will not do: they name no target's class."
        )
    classes = np.concatenate([np.zeros(0, int), *(part[1] for part in parts)])
    values = np.concatenate([np.zeros((0, 9)), *(part[2] for part in parts)])
    notes = [THRESHOLDED] * is_lines
    if strays := int((classes == NONE).sum()):
        if strays == len(classes):
            raise UserError(
                f"{path} has no triplet of HICO-DET's classes, such as sit_on with a chair as "
                "its target. Spell verbs and labels as the dataset does."
            )
        notes.append(f"Triplets left out, as they are of none of the 600 classes: {strays:,}.")
    return Predictions(
        image_ids=list(chain.from_iterable(part[0] for part in parts)),
        person_boxes=values[:, :4],
        agent_scores=np.broadcast_to(np.float32("nan"), (len(values), len(HICO.verbs))),
        triplet_rows=np.arange(len(values)),
        triplet_roles=_VERBS[classes],
        target_boxes=values[:, 4:8],
        triplet_scores=values[:, 8],
        target_classes=np.where(classes == NONE, NONE, _OBJECTS[classes]),
        notes=notes,
    )


def check_output(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() in LINES and not path.is_dir():
        return
    if not path.is_dir() and (path.exists() or path.suffix.lower() in (".pkl", ".pickle")):
        raise UserError(
            f"--rows={path} cannot hold results for HICO-DET. Name a folder for the official "
            ".mat files, or end the name in .json for predict's lines."
        )
    if not overwrite and any((path / name).exists() for name in FILES):
        raise UserError(f"--rows={path} holds results. Name another folder, or add --overwrite.")


def write(path: Path, predictions: Predictions, labels: Split) -> None:
    rows, columns = predictions.triplet_rows, _columns(labels.scenes)
    places = {id: place for place, id in enumerate(columns)}
    photos = np.array([places[id] for id in predictions.image_ids], int)[rows]
    classes = CLASSES[predictions.triplet_roles, predictions.target_classes]
    boxes = predictions.person_boxes[rows], predictions.target_boxes
    values = np.column_stack([*boxes, predictions.triplet_scores])
    kept = np.flatnonzero(classes != NONE)
    if path.suffix.lower() in LINES and not path.is_dir():
        with replacing(path) as file:
            for photo, each in _grouped(kept, photos[kept]):
                file.write(_line(columns[photo], classes[each], values[each]))
        return
    for index, name in enumerate(FILES):
        own = np.flatnonzero(index == _OBJECTS)
        of_object = np.flatnonzero(np.isin(classes, own))
        keys = (classes[of_object] - own[0]) * len(columns) + photos[of_object]
        cells = {divmod(key, len(columns)): values[each] for key, each in _grouped(of_object, keys)}
        with replacing(path / name) as file:
            file.write(encode_cells("all_boxes", (len(own), len(columns)), cells))


def _grouped(items: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(items[order], starts)[1:], strict=True)


def _columns(scenes: Sequence[Scene]) -> Sequence[Id]:
    """The photos of a `.mat` file: all of the test set's, even where only some are scored."""
    ids = [scene.id for scene in scenes]
    return TEST_PHOTOS if {*ids} <= {*TEST_PHOTOS} else ids


def _read_folder(folder: Path, scenes: Sequence[Scene]) -> Iterator[Part]:
    if absent := [name for name in FILES if not (folder / name).is_file()]:
        raise UserError(
            f"{folder} lacks {len(absent)} of the 80 files of results, such as {absent[0]}. "
            "Give the folder that holds them all."
        )
    labelled = [scene.id for scene in scenes if len(scene.interactions)]
    orders = {len(ids): ids for ids in (labelled, [each.id for each in scenes], TEST_PHOTOS)}
    for index, name in enumerate(FILES):
        (cells,), own = (
            read_variables(folder / name, "all_boxes"),
            np.flatnonzero(index == _OBJECTS),
        )
        if cells.dtype != object or cells.shape not in [(len(own), each) for each in orders]:
            raise UserError(
                f"{folder / name}: all_boxes is {cells.shape}, and must be cells for the "
                f"{len(own)} classes of {HICO.classes[index]} by {len(_columns(scenes)):,} photos. "
                "Number the files by their object, in COCO's order."
            )
        sizes = np.fromiter(map(attrgetter("size"), cells.flat), int).reshape(cells.shape)
        rows, columns = np.nonzero(sizes)
        for row, column, cell in zip(rows, columns, cells[rows, columns], strict=True):
            if cell.shape[1:] != (9,) or cell.dtype.kind not in "fiu":
                raise UserError(
                    f"{folder / name}: cell ({row + 1}, {column + 1}) is {cell.shape}. Give each "
                    "triplet a row of 9 numbers: the person's corners, the object's, and the score."
                )
        counts, ids = sizes[rows, columns] // 9, orders[cells.shape[1]]
        photos = [ids[column] for column in columns.repeat(counts).tolist()]
        yield photos, own[rows].repeat(counts), np.vstack([np.zeros((0, 9)), *cells[rows, columns]])


def _read_lines(path: Path, scenes: Sequence[Scene]) -> Iterator[Part]:
    """Checks whole arrays, since a check of each box would take most of the time."""
    decoder, seen = msgspec.json.Decoder(LabelLine, strict=False), dict[Id, int]()
    by_stem = {PureWindowsPath(str(scene.id)).stem: scene for scene in scenes}
    with reading(path), path.open(encoding="utf-8") as file:
        for number, text in json_lines(path, file):
            with located(path, f"line {number}"):
                if text.count('"interactions"') > 1:
                    refuse_repeated_keys(text)
                try:
                    line = decoder.decode(text)
                    triplets = _triplets(line)
                except (ValueError, TypeError, OverflowError, RecursionError) as error:
                    raise UserError(f"{error}. docs/labels.md describes the lines.") from None
                scene = by_stem.get(PureWindowsPath(line.image.strip()).stem)
                if scene and (scene.width, scene.height) != ANY_SIZE:
                    check_size(line, scene)
                id = scene.id if scene else line.image
                if (first := seen.setdefault(id, number)) < number:
                    raise UserError(f"line {first} is about the same photo. Keep one of them.")
            yield [id] * len(triplets[0]), *triplets


def _triplets(line: LabelLine) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, "n 9"]]:
    rows = [row for row in line.interactions or () if row.target is not None]
    ends = np.array([(row.subject, row.target) for row in rows], int).reshape(-1, 2)
    if not ((ends >= 0) & (ends < len(line.instances))).all():
        raise ValueError(f"a subject or target is not among the {len(line.instances)} instances")
    corners = chain.from_iterable(each.box for each in line.instances)
    boxes = np.fromiter(corners, float).reshape(-1, 4)
    scores = np.array([1 if row.score is None else row.score for row in rows], float)
    classes = [_class(row.verb, line.instances[row.target or 0].label) for row in rows]
    return np.array(classes, int), np.column_stack([boxes[ends].reshape(-1, 8), scores])


@cache
def _class(verb: str, label: str) -> int:
    """Spaces and underscores are alike."""
    verb, label = "_".join(verb.lower().split()), " ".join(label.lower().replace("_", " ").split())
    return int(CLASSES[HICO.verb_indices.get(verb, NONE), HICO.class_indices.get(label, NONE)])


def _line(id: Id, classes: Int[np.ndarray, " n"], values: Float[np.ndarray, "n 9"]) -> bytes:
    places: dict[tuple[tuple[float, ...], str], int] = {}
    rows = []
    for (verb, label), row in zip((PAIRS[each] for each in classes), values.tolist(), strict=True):
        subject = places.setdefault((tuple(row[:4]), "person"), len(places))
        target = places.setdefault((tuple(row[4:8]), label), len(places))
        rows.append({"subject": subject, "verb": verb, "target": target, "score": row[8]})
    instances = [{"box": box, "label": label} for box, label in places]
    return msgspec.json.encode({"image": id, "instances": instances, "interactions": rows}) + b"\n"
