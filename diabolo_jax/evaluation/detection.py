"""COCO's box mAP, through pycocotools."""

import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.evaluation.predictions import DetectedBoxes
from diabolo_jax.evaluation.truth import find_photos


@dataclass(frozen=True)
class BoxScore:
    """Percentages, or None for a class without true boxes."""

    id: Id
    ap: float | None
    ap50: float | None


@dataclass(frozen=True)
class DetectionScores:
    map: float | None
    ap50: float | None
    per_class: Mapping[str, BoxScore]


def score_detections(
    detections: DetectedBoxes, scenes: Sequence[Scene], taxonomy: Taxonomy
) -> DetectionScores:
    precision = _precision(_true(scenes), _detected(detections, scenes), len(scenes), taxonomy)
    per_class = {
        name: BoxScore(class_id, _percent(precision[:, :, c]), _percent(precision[0, :, c]))
        for c, (name, class_id) in enumerate(zip(taxonomy.classes, taxonomy.class_ids, strict=True))
    }
    return DetectionScores(_percent(precision), _percent(precision[0]), per_class)


def _percent(precision: Float[np.ndarray, "..."]) -> float | None:
    known = precision[precision >= 0]
    return 100 * float(known.mean()) if known.size else None


def _annotation(photo: int, label: int, box: list[float], **more: float) -> dict[str, Any]:
    """Photos and classes go by position, because pycocotools cannot take every kind of id."""
    x1, y1, x2, y2 = box
    bbox, area = [x1, y1, x2 - x1, y2 - y1], (x2 - x1) * (y2 - y1)
    return {"image_id": photo, "category_id": label, "bbox": bbox, "area": area, **more}


def _true(scenes: Sequence[Scene]) -> Iterable[dict[str, Any]]:
    for photo, scene in enumerate(scenes):
        columns = scene.classes.tolist(), scene.boxes.tolist(), scene.crowd.tolist()
        for label, box, crowd in zip(*columns, strict=True):
            yield _annotation(photo, label, box, iscrowd=int(crowd))


def _detected(detections: DetectedBoxes, scenes: Sequence[Scene]) -> Iterable[dict[str, Any]]:
    photos = find_photos(detections.image_ids, scenes)
    # pycocotools breaks ties by position, so give it an order that depends on the boxes alone.
    order = np.lexsort(detections.boxes.T)
    order = order[photos[order] != NONE]
    columns = photos, detections.classes, detections.boxes, detections.scores
    for photo, label, box, score in zip(*(c[order].tolist() for c in columns), strict=True):
        yield _annotation(photo, label, box, score=score)


def _precision(
    true: Iterable[dict[str, Any]],
    detected: Iterable[dict[str, Any]],
    photos: int,
    taxonomy: Taxonomy,
) -> Float[np.ndarray, "overlaps recalls classes"]:
    """pycocotools' table of precisions, which is -1 for a class without true boxes."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def index(annotations: Iterable[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": photo} for photo in range(photos)],
            "categories": [{"id": label} for label in range(len(taxonomy.classes))],
            "annotations": [entry | {"id": n} for n, entry in enumerate(annotations, start=1)],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(index(true), index(detected), "bbox")
        # The tables by size and for fewer detections would take most of the time, and go unread.
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation.eval["precision"][..., 0, 0]
