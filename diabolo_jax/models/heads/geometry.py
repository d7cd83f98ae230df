"""How each subject's box lies to every other instance's.

Every measure is the same in a mirror, and is scaled to vary by about 1.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from diabolo_jax.ops.boxes import MATCH_IOU, Boxes, PerBox, area, centres, intersection, iou, sizes
from diabolo_jax.structures import Detections

INSTANCE_MEASURES, PAIR_MEASURES = 6, 15
MIN_SIDE = 0.01
UNREACHABLE = -20.0
"""An affinity below that of any real pair."""


class PairGeometry(NamedTuple):
    """Of one image's instances. The image's side is 1."""

    boxes: Float[Array, "instances 4"]
    classes: Int[Array, " instances"]
    can_act: Bool[Array, " instances"]
    overlaps: Float[Array, "instances instances"]
    affinities: Float[Array, "subjects instances"]
    """Higher for nearer and higher-scoring pairs. UNREACHABLE for padding, and for oneself."""
    measures: Float[Array, "instances measures"]

    @classmethod
    def of(cls, detections: Detections, can_act: Bool[Array, " instances"]) -> "PairGeometry":
        middles = centres(detections.boxes)
        halves = jnp.maximum(sizes(detections.boxes), MIN_SIDE) / 2
        boxes, scores = jnp.concatenate([middles - halves, middles + halves], -1), detections.scores
        overlaps, log_scores = iou(boxes[:, None], boxes), jnp.log(jnp.maximum(scores, 1e-4)) / 2
        real = (scores > 0)[:, None] & (scores > 0) & ~jnp.eye(len(boxes), dtype=bool)
        affinities = _nearness(boxes[:, None], boxes) + log_scores[:, None] + log_scores
        affinities = jnp.where(real, affinities, UNREACHABLE)
        measures = _of_instances(boxes, scores, overlaps)
        return cls(boxes, detections.classes, can_act, overlaps, affinities, measures)

    def pairs(self, subjects: Int[Array, " subjects"]) -> "Pairs":
        """Each subject with every instance, so that no crowd can hide a target."""
        affinity = self.affinities[subjects]
        # Is this the likeliest of the subjects for the instance, and it of its class for them?
        others = self.can_act & (self.overlaps[subjects] < MATCH_IOU)
        alike = (self.classes[:, None] == self.classes) & ~jnp.eye(len(self.boxes), dtype=bool)
        rivals = (
            jnp.where(others[..., None], self.affinities, UNREACHABLE).max(1),
            jnp.where(alike, affinity[..., None], UNREACHABLE).max(1),
        )
        leads = 1.5 * jnp.tanh(2 * (affinity[..., None] - jnp.stack(rivals, -1)))
        measures = jnp.concatenate([_of_pairs(self.boxes[subjects, None], self.boxes), leads], -1)
        return Pairs(subjects, affinity > UNREACHABLE, self.measures, measures)


class Pairs(NamedTuple):
    subjects: Int[Array, " subjects"]
    valid: Bool[Array, "subjects instances"]
    """False for padding, and for the subject itself."""
    instance_measures: Float[Array, "instances measures"]
    pair_measures: Float[Array, "subjects instances measures"]


def _of_instances(
    boxes: Float[Array, "instances 4"],
    scores: Float[Array, " instances"],
    overlaps: Float[Array, "instances instances"],
) -> Float[Array, "instances measures"]:
    """Size, shape, score, and how far a higher-scoring box covers it, which marks a duplicate."""
    width, height = jnp.log(sizes(boxes)).T
    covered = jnp.where(scores[:, None] < scores, overlaps, 0).max(1)
    confidence = 2 * scores - 1, jnp.log(jnp.maximum(scores, 0.01)) / 2
    return jnp.stack(
        [width + 1.5, height + 1.5, 2 * (width - height), *confidence, 2 * covered], -1
    )


def _of_pairs(subject: Boxes, target: Boxes) -> Float[Array, "*boxes measures"]:
    """The target's centre, edges and size in the subject's frame, and how the two overlap."""
    offset = (centres(target) - centres(subject)) / sizes(subject)
    offset, ratio = jnp.where(np.array([1, 0]), abs(offset), offset), sizes(target) / sizes(subject)
    places = jnp.concatenate([2 * offset, 2 * offset - ratio, 2 * offset + ratio], -1)
    shared = intersection(subject, target)
    contact = (
        3 * iou(subject, target),
        2 * shared / area(target),
        2 * shared / area(subject),
        jnp.log1p(10 * _gap(subject, target) / jnp.sqrt(area(subject))),
        1.5 * _nearness(subject, target),
    )
    places = 1.25 * jnp.sign(places) * jnp.log1p(abs(places))
    return jnp.concatenate([places, 0.7 * jnp.log(ratio), jnp.stack(contact, -1)], -1)


def _gap(a: Boxes, b: Boxes) -> PerBox:
    apart = abs(centres(a) - centres(b)) - (sizes(a) + sizes(b)) / 2
    return jnp.linalg.norm(jnp.maximum(apart, 0), axis=-1)


def _nearness(subject: Boxes, target: Boxes) -> PerBox:
    """0 at the subject's centre, and falling with distance, faster where the boxes do not touch."""
    distance = jnp.linalg.norm(centres(subject) - centres(target), axis=-1)
    return -jnp.log1p((2 * distance + 6 * _gap(subject, target)) / jnp.sqrt(area(subject)))
