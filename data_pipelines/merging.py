"""One box for each instance, where the labels box it anew for each verb that it takes part in."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from data_pipelines.scene import NONE, Scene

SAME_INSTANCE = 0.5
"""Two boxes of one class may be the same instance from this IoU up."""


@dataclass
class _Instance:
    label: int
    boxes: list[list[float]]
    parts: set[object]
    """What its boxes were drawn for. Two that were drawn for the same thing are two instances."""


def merged(scene: Scene) -> Scene:
    """Each instance gets the mean of its boxes, and all their verbs."""
    classes, rows = scene.classes.tolist(), scene.interactions.tolist()
    if len({*classes}) == len(classes):
        return scene
    parts: dict[int, set[object]] = defaultdict(set)
    for row, (subject, verb, target, _) in enumerate(rows):
        parts[subject] |= {row, ("subject", verb, classes[target])}
        parts[target] |= {row, ("target", verb)}
    instances: list[_Instance] = []
    moved = {NONE: NONE}
    for index, (box, label) in enumerate(zip(scene.boxes.tolist(), classes, strict=True)):
        overlaps = [
            (_iou(box, each.boxes[0]), place)
            for place, each in enumerate(instances)
            if each.label == label and each.parts.isdisjoint(parts[index])
        ]
        overlap, place = max(overlaps, default=(0, NONE))
        if overlap < SAME_INSTANCE:
            place = len(instances)
            instances.append(_Instance(label, [], set()))
        instances[place].boxes.append(box)
        instances[place].parts |= parts[index]
        moved[index] = place
    if len(instances) == len(classes):
        return scene
    return Scene.of(
        scene.id,
        scene.image,
        (scene.width, scene.height),
        [np.mean(each.boxes, axis=0) for each in instances],
        [each.label for each in instances],
        [(moved[who], verb, moved[target], moved[tool]) for who, verb, target, tool in rows],
    )


def _iou(a: list[float], b: list[float]) -> float:
    """In plain Python, which is quicker than NumPy for a photo's few boxes."""
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if not (width > 0 and height > 0):
        return 0
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height / (areas - width * height)
