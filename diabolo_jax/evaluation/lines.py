"""The JSON Lines that `predict` writes, as predictions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.matching import match
from data_pipelines.formats.files import located
from data_pipelines.formats.own.entries import LabelLine, PhotoLabels, VerbLabel
from data_pipelines.formats.own.json_lines import read_lines
from data_pipelines.scene import NONE, Scene, Upright, check_same_split
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.evaluation.columns import Columns, PredictionRow, listed
from diabolo_jax.evaluation.predictions import Predictions

THRESHOLDED = (
    "Lines hold only what passed predict's thresholds, which lowers AP, unless they were written "
    "with --threshold=0."
)


def holds_lines(path: Path) -> bool:
    """By its content, since `predict` writes lines under any name."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(re.match(r'\s*\{.*"(image|instances)"', file.read(4096), re.DOTALL))


def read_predicted_lines(path: Path, scenes: Sequence[Scene], taxonomy: Taxonomy) -> Predictions:
    columns, entries = Columns(path, taxonomy), list(read_lines(path, path.parent))
    named = _find_scenes(path, [entry.line.image for entry in entries], scenes)
    places: dict[Id, str] = {}
    verbs: set[str] = set()
    target_classes: list[int] = []
    for entry in entries:
        scene = named.get(entry.line.image)
        id = scene.id if scene else str(entry.photo)
        if (first := places.setdefault(id, entry.place)) != entry.place:
            raise entry.fault(f"{first} is about the same photo, {id}. Keep one of them.")
        verbs.update(each.verb for each in entry.line.interactions or ())
        for row, classes in _rows(entry, scene, taxonomy) if scene else ():
            columns.add(columns.blank | row, len(places))
            target_classes += classes
    check_same_split(f"The lines of {path}", places, [scene.id for scene in scenes])

    known, notes = {*taxonomy.verb_indices}, [THRESHOLDED]
    if verbs and not verbs & known:
        raise UserError(
            f"{path} has the verbs {listed(verbs)}, and the labels have {listed(known)}. "
            "Give the labels of this model, or spell their verbs as it does."
        )
    if verbs - known:
        notes.append(f"Verbs that the labels lack, left out: {listed(verbs - known)}.")
    if others := len(entries) - len(named):
        notes.append(f"Lines left out for naming another photo: {others:,}.")
    return replace(columns.predictions(target_classes), notes=notes)


def check_size(line: LabelLine, scene: Scene) -> None:
    if line.width and (line.width, line.height) != (scene.width, scene.height):
        raise UserError(
            f"the photo is {line.width} x {line.height}, and its labels are for {scene.width} x "
            f"{scene.height}, so the boxes are at another scale. Predict on the labelled photo."
        )


def _find_scenes(path: Path, names: list[str], scenes: Sequence[Scene]) -> dict[str, Scene]:
    by_id = {str(scene.id): scene for scene in scenes}
    files = {
        id: str(scene.image.path) if isinstance(scene.image, Upright) else None
        for id, scene in by_id.items()
    }
    return {name: by_id[ids[0]] for name, ids in match(path, names, files).items() if ids}


def _rows(
    entry: PhotoLabels, scene: Scene, taxonomy: Taxonomy
) -> Iterator[tuple[PredictionRow, list[int]]]:
    """Each subject's row, and its targets' classes. A verb scores as its best interaction does."""
    line, size = entry.line, (scene.width, scene.height)
    with located(entry.file, entry.place):
        check_size(line, scene)
    boxes = {
        index: [min(max(corner, 0), side) for corner, side in zip(each.box, size * 2, strict=True)]
        for index, each in enumerate(line.instances)
    }
    known = taxonomy.class_indices
    done: dict[int, dict[str, list[VerbLabel]]] = defaultdict(lambda: defaultdict(list))
    for each in line.interactions or ():
        each.score = 1 if each.score is None else each.score
        if not isinstance(each.score, int | float):
            raise entry.fault(f"{each.verb!r} has the score {each.score!r:.40}. Give a number.")
        done[each.subject][each.verb].append(each)
    for subject, instance in enumerate(line.instances):
        if subject not in done and instance.label not in taxonomy.subjects:
            continue
        row: PredictionRow = {"image_id": scene.id, "person_box": boxes[subject]}
        classes: list[int] = []
        for verb in (verb for verb in taxonomy.verbs if verb.name in done[subject]):
            rising = sorted(done[subject][verb.name], key=lambda each: each.score)
            row[f"{verb.name}_agent"] = rising[-1].score
            for slot, role in enumerate(verb.roles):
                best = {(each.target, each.instrument)[slot]: each.score for each in rising}
                targets = [at for at in best if at is not None]
                aimed = [[*boxes[at], best[at]] for at in targets]
                row[f"{verb.name}_{role}"] = aimed or [[0, 0, 0, 0, best[None]]]
                classes += [known.get(line.instances[at].label, NONE) for at in targets] or [NONE]
        yield row, classes
