"""One box for each instance, where the labels box it anew for each pair that it takes part in."""

from collections import defaultdict
from dataclasses import dataclass

from data_pipelines.formats.instances import Box
from data_pipelines.scene import NONE, Scene

SAME_INSTANCE = 0.5
"""Two boxes of one class may be the same instance from this IoU up."""


@dataclass
class _Instance:
    label: int
    boxes: list[Box]
    parts: set[object]
    """What its boxes were drawn for. Two that were drawn for the same thing are two instances."""

    @property
    def mean_box(self) -> list[float]:
        return [sum(corners) / len(corners) for corners in zip(*self.boxes, strict=True)]


def merged(scene: Scene) -> Scene:
    """Each instance gets the mean of its boxes, and all their verbs."""
    classes, rows = scene.classes.tolist(), scene.interactions.tolist()
    if len({*classes}) == len(classes):
        return scene
    drawn = list(zip(map(tuple, scene.boxes.tolist()), classes, strict=True))
    parts: dict[object, set[object]] = defaultdict(set)
    for row, (subject, verb, target, _) in enumerate(rows):
        parts[drawn[subject]] |= {row, ("subject", verb, classes[target])}
        parts[drawn[target]] |= {row, ("target", verb)}
    instances: list[_Instance] = []
    places = {}
    for box, label in dict.fromkeys(drawn):
        overlaps = [
            (_iou(box, each.boxes[0]), place)
            for place, each in enumerate(instances)
            if each.label == label and each.parts.isdisjoint(parts[box, label])
        ]
        overlap, place = max(overlaps, default=(0, NONE))
        if overlap < SAME_INSTANCE:
            place = len(instances)
            instances.append(_Instance(label, [], set()))
        instances[place].boxes.append(box)
        instances[place].parts |= parts[box, label]
        places[box, label] = place
    moved = [*(places[each] for each in drawn), NONE]  # The last takes NONE to NONE.
    return Scene.of(
        scene.id,
        scene.image,
        (scene.width, scene.height),
        [each.mean_box for each in instances],
        [each.label for each in instances],
        [(moved[who], verb, moved[target], moved[tool]) for who, verb, target, tool in rows],
    )


def _iou(a: Box, b: Box) -> float:
    """In plain Python, which is quicker than NumPy for a photo's few boxes."""
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if not (width > 0 and height > 0):
        return 0
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height / (areas - width * height)
