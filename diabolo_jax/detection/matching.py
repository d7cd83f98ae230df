"""Which instance each anchor of one image should detect."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE
from diabolo_jax.detection.anchors import MATCH_IOU, Anchors, BestAnchors
from diabolo_jax.detection.boxes import area, intersection, iou

CROWD_COVER = 0.5
"""An anchor is on a crowd if this share of it lies inside the crowd's box."""


class Matches(NamedTuple):
    instances: Int[Array, " anchors"]
    """NONE for background."""
    ignored: Bool[Array, " anchors"]
    """Neither an instance nor background."""
    best: BestAnchors
    """Where the interaction branch learns about each instance."""


def is_instance(labels: Labels) -> Bool[Array, " instances"]:
    return (labels.classes != NONE) & ~labels.crowd


def match(anchors: Anchors, labels: Labels, anchors_per_instance: int) -> Matches:
    """An anchor goes to the instance it overlaps most, and each instance gets its best anchor."""
    real, own = is_instance(labels), jnp.arange(len(labels.boxes))
    grid, boxes = jnp.asarray(anchors.boxes), labels.boxes[:, None]
    overlaps = jnp.where(real[:, None], iou(boxes, grid), 0)
    instances = jnp.where(overlaps.max(0) >= MATCH_IOU, overlaps.argmax(0), NONE)

    best = anchors.best(labels.boxes, anchors_per_instance)
    claimed = jnp.where(real, best.indices[:, 0], len(grid))
    # Where two instances claim one anchor, `max` settles it alike on every device.
    claims = jnp.full(len(grid), NONE).at[claimed].max(own, mode="drop")
    instances = jnp.where(claims != NONE, claims, instances)

    covered = intersection(boxes, grid) >= CROWD_COVER * area(grid)
    on_crowd = (covered & labels.crowd[:, None]).any(0)
    valid = (instances[best.indices] == own[:, None]).at[:, 0].set(True)
    return Matches(instances, on_crowd & (instances == NONE), best._replace(valid=valid))
