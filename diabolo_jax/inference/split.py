"""What scoring a split needs around the model: its given boxes, and predictions as flat lists."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from data_pipelines.datasets import DATASETS
from data_pipelines.formats.boxes.reader import (
    NO_BOXES,
    BoxArrays,
    as_arrays,
    in_pixels,
    read_boxes,
    report_bare,
)
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.records import Records
from data_pipelines.scene import NONE, Scene, check_same_split
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.settings import Settings
from diabolo_jax.structures import PaddedPredictions


class PhotoPredictions(NamedTuple):
    """One photo's part of `DetectedBoxes`, and then of `Predictions`."""

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    person_boxes: np.ndarray
    agent_scores: np.ndarray
    triplet_rows: np.ndarray
    """Counted from this photo's first person."""
    triplet_roles: np.ndarray
    target_boxes: np.ndarray
    triplet_scores: np.ndarray
    target_classes: np.ndarray


def true_boxes(scene: Scene) -> BoxArrays:
    real = ~scene.crowd & ~scene.ignored
    return BoxArrays(scene.boxes[real], scene.classes[real], np.ones(real.sum()))


def given_boxes(
    source: BoxSource, scenes: Sequence[Scene], records: Records, settings: Settings
) -> list[BoxArrays]:
    """For each of `scenes`, which are some or all of those in the records."""
    say, data = partial(print, file=sys.stderr), settings.data
    files = {x.id: DATASETS[data.dataset].photo_file(data, x.id) for x in records.scenes()}
    photos = {str(id): str(file) if file else None for id, file in files.items()}
    boxes = read_boxes(source, records.taxonomy, photos, say)
    entries = {id: entry for (id, _), entry in boxes.entries.items()}
    check_same_split(f"The boxes in {source.path}", [*entries, *boxes.strays], photos)
    report_bare(source.path, [str(scene.id) for scene in scenes], boxes, say)
    given = (in_pixels(entries.get(str(x.id), NO_BOXES), x.id, (x.width, x.height)) for x in scenes)
    return [as_arrays(detections, records.taxonomy) for detections in given]


def trim(
    predictions: PaddedPredictions, taxonomy: Taxonomy, scale: ArrayLike = (1, 1)
) -> PhotoPredictions:
    """One photo's predictions without their padding, and with the letterbox's `scale` undone."""
    (boxes, classes, confidences), triplets = predictions
    boxes = boxes / np.tile(np.asarray(scale, np.float32), 2)
    real = confidences > 0
    people = real & np.array(taxonomy.is_subject)[classes] & bool(triplets)
    empty = np.zeros((len(boxes), 0, 0))
    nothing = empty.sum(2), empty.astype(int), empty
    agent, targets, scores = (values[people] for values in triplets or nothing)
    row, role, rank = np.nonzero(scores > 0)
    chosen = targets[row, role, rank]
    return PhotoPredictions(
        boxes=boxes[real],
        classes=classes[real],
        scores=confidences[real],
        person_boxes=boxes[people],
        agent_scores=agent,
        triplet_rows=row.astype(np.int32),
        triplet_roles=role.astype(np.int32),
        target_boxes=np.where(chosen[:, None] == NONE, np.float32("nan"), boxes[chosen]),
        triplet_scores=scores[row, role, rank],
        target_classes=np.where(chosen == NONE, NONE, classes[chosen]).astype(np.int16),
    )


def assemble(
    predictions: Sequence[PhotoPredictions], scenes: Sequence[Scene]
) -> tuple[Predictions, DetectedBoxes]:
    row_ids: list[Id] = []
    detection_ids: list[Id] = []
    renumbered = []
    for scene, each in zip(scenes, predictions, strict=True):
        renumbered.append(each._replace(triplet_rows=each.triplet_rows + len(row_ids)))
        row_ids += [scene.id] * len(each.person_boxes)
        detection_ids += [scene.id] * len(each.boxes)
    joined = PhotoPredictions(*map(np.concatenate, zip(*renumbered, strict=True)))
    return Predictions(row_ids, *joined[3:]), DetectedBoxes(detection_ids, *joined[:3])
