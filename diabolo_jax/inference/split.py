"""Runs a model over a split, and gathers what it finds for the evaluator."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from data_pipelines.batch import Photos
from data_pipelines.readers.coco import Results
from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.detection.nms import Instances
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.inference.predict import Found


class _Rows(NamedTuple):
    """One photo's part of `Predictions`."""

    person_boxes: np.ndarray
    agent_scores: np.ndarray
    triplet_rows: np.ndarray
    triplet_roles: np.ndarray
    target_boxes: np.ndarray
    triplet_scores: np.ndarray


def true_boxes(scene: Scene) -> Results:
    real = ~scene.crowd & ~scene.ignored
    return Results(scene.boxes[real], scene.classes[real], np.ones(real.sum()))


def find_in_split(
    predict: Callable[..., Found],
    batches: Iterable[Photos],
    scenes: Sequence[Scene],
    given: Sequence[Results] | None,
) -> Iterator[Found]:
    """What is in each photo, in order, in its own pixels. Padding is not yet left out."""
    sizes = np.array([(scene.width, scene.height) for scene in scenes], np.float32)
    slots = max(1, *(len(results.boxes) for results in given)) if given else 0

    def start(photos: Photos) -> tuple[Photos, np.ndarray, Found]:
        scales = np.tile(np.maximum(photos.extents, 1) / sizes[photos.indices], 2)[:, None]
        boxes = _pad([given[index] for index in photos.indices], scales, slots) if given else None
        return photos, scales, predict(photos.images, photos.extents, boxes)

    def finish(photos: Photos, scales: np.ndarray, found: Found) -> Iterator[Found]:
        found = jax.device_get(found)
        found = found._replace(
            instances=found.instances._replace(boxes=found.instances.boxes / scales)
        )
        for row in np.flatnonzero(photos.indices != NONE):
            yield jax.tree.map(lambda values, row=row: values[row], found)

    # The devices work on one batch while the host unpacks the one before.
    pending = None
    for started in map(start, batches):
        if pending:
            yield from finish(*pending)
        pending = started
    if pending:
        yield from finish(*pending)


def _pad(given: Sequence[Results], scales: Float[np.ndarray, "batch 1 4"], slots: int) -> Instances:
    shape = len(given), slots
    padded = Instances(
        np.zeros((*shape, 4)), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    )
    for row, results in enumerate(given):
        for into, values in zip(padded, results, strict=True):
            into[row, : len(values)] = values
    return padded._replace(boxes=(padded.boxes * scales).astype(np.float32))


def gather(
    found: Iterable[Found], scenes: Sequence[Scene], taxonomy: Taxonomy
) -> tuple[Predictions, DetectedBoxes]:
    detections, rows = [], []
    detection_ids: list[Id] = []
    row_ids: list[Id] = []
    for scene, (instances, triplets) in zip(scenes, found, strict=True):
        real = instances.scores > 0
        detections.append([values[real] for values in instances])
        detection_ids += [scene.id] * real.sum()
        people = real & np.array(taxonomy.is_subject)[instances.classes] & bool(triplets)
        rows.append(_rows(Found(instances, triplets), people, len(row_ids)))
        row_ids += [scene.id] * people.sum()
    return (
        Predictions(row_ids, *map(np.concatenate, zip(*rows, strict=True))),
        DetectedBoxes(detection_ids, *map(np.concatenate, zip(*detections, strict=True))),
    )


def _rows(found: Found, people: np.ndarray, first_row: int) -> _Rows:
    boxes = found.instances.boxes
    nothing = (
        np.zeros((len(boxes), 0)),
        np.zeros((len(boxes), 0, 0), int),
        np.zeros((len(boxes), 0, 0)),
    )
    agent, targets, scores = (values[people] for values in found.triplets or nothing)
    row, role, rank = np.nonzero(scores > 0)
    chosen = targets[row, role, rank]
    target_boxes = np.where(chosen[:, None] == NONE, np.float32("nan"), boxes[chosen])
    row, role = row.astype(np.int32), role.astype(np.int32)
    return _Rows(boxes[people], agent, first_row + row, role, target_boxes, scores[row, role, rank])
