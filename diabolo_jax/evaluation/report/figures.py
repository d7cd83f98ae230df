"""A photo's outcome laid out for the page: numbered boxes, arrows between them, and a caption."""

import base64
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from data_pipelines.media.photos import decode, encode
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Id, Taxonomy
from diabolo_jax.evaluation.causes import Cause, Diagnosis
from diabolo_jax.evaluation.overlap import MATCH, iou
from diabolo_jax.evaluation.report.examples import Outcome
from diabolo_jax.evaluation.roles import RoleBenchmark, names_no_target

SIDE = 400
"""A figure's longer side in SVG units, so that lines and numbers look alike on every photo."""
BADGE = 20
PIXELS = 720


class Mark(NamedTuple):
    """A box on the page, and where its number goes."""

    number: int
    box: tuple[float, ...]
    badge: tuple[float, float]

    @property
    def centre(self) -> tuple[float, float]:
        x1, y1, x2, y2 = self.box
        return (x1 + x2) / 2, (y1 + y2) / 2


class Caption(NamedTuple):
    subject: Mark
    verb: str
    target: Mark | None
    target_name: str
    right: bool
    remark: str
    score: float | None = None


@dataclass
class Panel:
    """One side of a figure. A box that matches one in `like` takes its number."""

    scale: float
    size: tuple[float, float]
    like: tuple[Mark, ...] = ()
    marks: dict[tuple[float, ...], Mark] = field(default_factory=dict)
    triplets: list[Caption] = field(default_factory=list)

    def mark(self, box: Float[np.ndarray, " 4"]) -> Mark | None:
        if not np.isfinite(box).all() or names_no_target(box[None]).item():
            return None
        corners = tuple((box.astype(float) * self.scale).clip(0, self.size * 2).round(1).tolist())
        if corners not in self.marks:
            self.marks[corners] = Mark(self._number(corners), corners, self._badge(*corners[:2]))
        return self.marks[corners]

    @property
    def arrows(self) -> list[Caption]:
        """One for each pair of boxes: a right triplet, if the pair has any."""
        aimed = sorted((each for each in self.triplets if each.target), key=lambda t: t.right)
        return list({(each.subject, each.target): each for each in aimed}.values())

    def _number(self, corners: tuple[float, ...]) -> int:
        boxes = np.reshape([mark.box for mark in self.like], (-1, 4))
        overlaps = iou(boxes, np.array([corners]))
        if overlaps.max(initial=0) >= MATCH:
            return self.like[overlaps.argmax()].number
        return 1 + max((mark.number for mark in (*self.like, *self.marks.values())), default=0)

    def _badge(self, x: float, y: float) -> tuple[float, float]:
        """Just above a box's corner, where it hides no small object, and clear of the others."""
        x, y = max(0, min(x, self.size[0] - BADGE)), max(0, y - BADGE)
        taken = [mark.badge for mark in self.marks.values()]
        while any(abs(x - left) < BADGE and abs(y - top) < BADGE for left, top in taken):
            x, y = (x + BADGE, y) if x + 2 * BADGE <= self.size[0] else (x, y + BADGE)
        return x, y


class Figure(NamedTuple):
    id: Id
    jpeg: str
    """In base 64."""
    predicted: Panel
    true: Panel


def draw(outcome: Outcome, photo: bytes, diagnosis: Diagnosis) -> Figure:
    scene = diagnosis.benchmark.scenes[outcome.photo]
    scale = SIDE / max(scene.width, scene.height)
    size = round(scene.width * scale, 1), round(scene.height * scale, 1)
    true = Panel(scale, size)
    _add_positives(true, outcome, diagnosis.benchmark)
    predicted = Panel(scale, size, like=tuple(true.marks.values()))
    _add_predictions(predicted, outcome, diagnosis)
    return Figure(scene.id, _thumbnail(photo), predicted, true)


def _add_positives(panel: Panel, outcome: Outcome, benchmark: RoleBenchmark) -> None:
    people, positives = benchmark.truth.people, benchmark.truth.positives
    taxonomy = benchmark.taxonomy
    for index, found in zip(outcome.positives, outcome.found, strict=True):
        if subject := panel.mark(people.boxes[positives.people[index]]):
            target = panel.mark(positives.target_boxes[index])
            name = taxonomy.classes[positives.target_classes[index]] if target else ""
            verb, remark = _verb(taxonomy, positives.roles[index]), "" if found else "not found"
            panel.triplets.append(Caption(subject, verb, target, name, found, remark))


def _add_predictions(panel: Panel, outcome: Outcome, diagnosis: Diagnosis) -> None:
    benchmark, triplets = diagnosis.benchmark, outcome.triplets
    predictions, taxonomy = benchmark.predictions, benchmark.taxonomy
    causes = diagnosis.false_positive_causes(triplets, outcome.hits)
    detected = diagnosis.detections_at(
        predictions.target_boxes[triplets], benchmark.photos(triplets)
    )
    for index, cause, detection in zip(triplets, causes, detected, strict=True):
        if subject := panel.mark(predictions.person_boxes[predictions.triplet_rows[index]]):
            label = NONE if detection == NONE else diagnosis.detections.classes[detection]
            if predictions.target_classes is not None:
                label = predictions.target_classes[index]
            triplet = Caption(
                subject=subject,
                verb=_verb(taxonomy, predictions.triplet_roles[index]),
                target=panel.mark(predictions.target_boxes[index]),
                target_name="" if label == NONE else taxonomy.classes[label],
                right=cause == NONE,
                remark="" if cause == NONE else Cause(cause).label,
                score=predictions.triplet_scores[index],
            )
            panel.triplets.append(triplet)


def _verb(taxonomy: Taxonomy, index: int) -> str:
    role = taxonomy.roles[index]
    verb = taxonomy.verbs[role.verb]
    return f"{verb.name} ({verb.roles[role.slot]})" if len(verb.roles) > 1 else verb.name


def _thumbnail(photo: bytes) -> str:
    image = decode(photo, at_least=(PIXELS, PIXELS))
    image.thumbnail((PIXELS, PIXELS))
    return base64.b64encode(encode(image, "JPEG", quality=85, subsampling=0)).decode()
