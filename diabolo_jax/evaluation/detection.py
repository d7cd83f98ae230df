"""COCO's box mAP, through pycocotools."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.evaluation.predictions import DetectedBoxes
from diabolo_jax.evaluation.ranking import mean_of_known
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
    """A class at a time, which spares pycocotools every photo where the class has no box."""
    photos = np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes])
    boxes = np.concatenate([scene.boxes for scene in scenes])
    classes = np.concatenate([scene.classes for scene in scenes])
    crowd = np.concatenate([scene.crowd for scene in scenes])
    found_photos = find_photos(detections.image_ids, scenes)
    # pycocotools breaks ties by position, so give it an order that depends on the boxes alone.
    order = np.lexsort(detections.boxes.T)
    order = order[found_photos[order] != NONE]

    per_class = {}
    for label, (name, id) in enumerate(zip(taxonomy.classes, taxonomy.class_ids, strict=True)):
        true, found = classes == label, order[detections.classes[order] == label]
        if crowd[true].all():
            per_class[name] = BoxScore(id, None, None)
            continue
        precision = _precision(
            _annotations(photos[true], boxes[true], "iscrowd", crowd[true]),
            _annotations(
                found_photos[found], detections.boxes[found], "score", detections.scores[found]
            ),
        )
        per_class[name] = BoxScore(id, float(precision.mean()), float(precision[0].mean()))
    return DetectionScores(
        map=mean_of_known(each.ap for each in per_class.values()),
        ap50=mean_of_known(each.ap50 for each in per_class.values()),
        per_class=per_class,
    )


def _annotations(
    photos: Int[np.ndarray, " n"], boxes: Float[np.ndarray, "n 4"], key: str, values: np.ndarray
) -> list[dict[str, Any]]:
    """Photos go by position, because pycocotools cannot take every kind of id."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    columns = photos, np.c_[boxes[:, :2], sizes], sizes.prod(axis=1).clip(0), values
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        {"id": id, "image_id": photo, "category_id": 1, "bbox": box, "area": area, key: value}
        for id, (photo, box, area, value) in enumerate(rows, start=1)
    ]


def _precision(
    true: list[dict[str, Any]], found: list[dict[str, Any]]
) -> Float[np.ndarray, "overlaps recalls"]:
    """pycocotools' table of precisions for one class, in percent."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    images = [{"id": photo} for photo in {each["image_id"] for each in true + found}]

    def index(annotations: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(index(true), index(found), "bbox")
        # The tables by size and for fewer detections would take most of the time, and go unread.
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    return 100 * evaluation.eval["precision"][:, :, 0, 0, 0]
