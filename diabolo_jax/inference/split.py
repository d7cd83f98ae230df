"""Runs a model over a split, and gathers what it finds for the evaluator."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from data_pipelines.batch import Photos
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
from diabolo_jax.inference.batching import one_behind, padded
from diabolo_jax.settings import Settings
from diabolo_jax.structures import PaddedPredictions

USUAL_SLOTS = 100
"""Only a batch with a more crowded photo is padded further."""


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


def true_boxes(scene: Scene) -> BoxArrays:
    real = ~scene.crowd & ~scene.ignored
    return BoxArrays(scene.boxes[real], scene.classes[real], np.ones(real.sum()))


def given_boxes(
    source: BoxSource, scenes: Sequence[Scene], records: Records, settings: Settings
) -> list[BoxArrays]:
    """For each of `scenes`, which are some or all of those in the records."""
    say, data = partial(print, file=sys.stderr), settings.data
    folder = (
        Path(data.photos).expanduser() if data.photos else Path(data.labels).expanduser().parent
    )
    files = {str(scene.id): folder / str(scene.id) for scene in records.scenes()}
    photos = {
        id: str(file) if data.dataset == "own" and file.is_file() else None
        for id, file in files.items()
    }
    boxes = read_boxes(source, records.taxonomy, photos, say)
    entries = {id: entry for (id, _), entry in boxes.entries.items()}
    check_same_split(f"The boxes in {source.path}", [*entries, *boxes.strays], photos)
    report_bare(source.path, [str(scene.id) for scene in scenes], boxes, say)
    found = (in_pixels(entries.get(str(x.id), NO_BOXES), x.id, (x.width, x.height)) for x in scenes)
    return [as_arrays(detections, records.taxonomy) for detections in found]


def find_in_split(
    predict: Callable[..., PaddedPredictions],
    batches: Iterable[Photos],
    scenes: Sequence[Scene],
    given: Sequence[BoxArrays] | None,
) -> Iterator[PaddedPredictions]:
    """What is in each photo, in order, in its own pixels. Padding is not yet left out."""
    sizes = np.array([(scene.width, scene.height) for scene in scenes], np.float32)
    slots = min(max(1, *(len(each.boxes) for each in given)), USUAL_SLOTS) if given else 0

    def start(photos: Photos) -> tuple[Photos, np.ndarray, PaddedPredictions]:
        scales = np.maximum(photos.extents, 1) / sizes[photos.indices]
        boxes = padded([given[i] for i in photos.indices], scales, slots) if given else None
        return photos, scales, predict(photos.images, photos.extents, boxes)

    def finish(
        photos: Photos, scales: np.ndarray, found: PaddedPredictions
    ) -> Iterator[PaddedPredictions]:
        found = jax.device_get(found)
        boxes = found.detections.boxes / np.tile(scales, 2)[:, None]
        found = found._replace(detections=found.detections._replace(boxes=boxes))
        for row in np.flatnonzero(photos.indices != NONE):
            yield jax.tree.map(lambda values, row=row: values[row], found)

    for started in one_behind(map(start, batches)):
        yield from finish(*started)


def trim(found: PaddedPredictions, taxonomy: Taxonomy) -> PhotoPredictions:
    """One photo's results, without their padding."""
    boxes, classes, confidences = found.detections
    real = confidences > 0
    people = real & np.array(taxonomy.is_subject)[classes] & bool(found.triplets)
    nothing = (
        np.zeros((len(boxes), 0)),
        np.zeros((len(boxes), 0, 0), int),
        np.zeros((len(boxes), 0, 0)),
    )
    agent, targets, scores = (values[people] for values in found.triplets or nothing)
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
    )


def assemble(
    findings: Sequence[PhotoPredictions], scenes: Sequence[Scene]
) -> tuple[Predictions, DetectedBoxes]:
    row_ids: list[Id] = []
    detection_ids: list[Id] = []
    renumbered = []
    for scene, each in zip(scenes, findings, strict=True):
        renumbered.append(each._replace(triplet_rows=each.triplet_rows + len(row_ids)))
        row_ids += [scene.id] * len(each.person_boxes)
        detection_ids += [scene.id] * len(each.boxes)
    joined = PhotoPredictions(*map(np.concatenate, zip(*renumbered, strict=True)))
    return Predictions(row_ids, *joined[3:]), DetectedBoxes(detection_ids, *joined[:3])
