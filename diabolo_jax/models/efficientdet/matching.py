"""Which instance each anchor of one image should detect."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE
from diabolo_jax.models.efficientdet.anchors import Anchors, BestAnchors
from diabolo_jax.ops.boxes import MATCH_IOU, area, intersection, iou

CROWD_COVER = 0.5
"""An anchor is on a crowd if this share of it lies inside the crowd's box."""


class Matches(NamedTuple):
    instances: Int[Array, " anchors"]
    """NONE for background."""
    ignored: Bool[Array, " anchors"]
    """Neither an instance nor background."""
    best: BestAnchors
    """Where the interaction branch learns about each instance."""


def match(anchors: Anchors, labels: Labels, anchors_per_instance: int) -> Matches:
    """An anchor goes to the instance it overlaps most, and each instance gets its best anchor."""
    real, own = labels.is_instance, jnp.arange(len(labels.boxes))
    grid = jnp.asarray(anchors.boxes)
    instances, on_crowd = _most_overlapped(grid, labels)

    best = anchors.best(labels.boxes, anchors_per_instance)
    claimed = jnp.where(real, best.indices[:, 0], len(grid))
    # Where two instances claim one anchor, `max` settles it alike on every device.
    claims = jnp.full(len(grid), NONE).at[claimed].max(own, mode="drop")
    instances = jnp.where(claims != NONE, claims, instances)

    valid = (instances[best.indices] == own[:, None]).at[:, 0].set(True)
    return Matches(instances, on_crowd & (instances == NONE), best._replace(valid=valid))


def _most_overlapped(
    grid: Float[Array, "anchors 4"], labels: Labels
) -> tuple[Int[Array, " anchors"], Bool[Array, " anchors"]]:
    """Each anchor's instance, and whether it lies on a crowd instead.

    One maximum finds both, several times faster than `argmax`: a bid is a whole number, exact in
    float32, with the overlap in its high digits and the instance in its low ones.
    """
    boxes, count = labels.boxes[:, None], len(labels.boxes)
    overlaps = jnp.where(labels.is_instance[:, None], iou(boxes, grid), 0)
    bids = jnp.floor(overlaps * (2**23 // count)) * count + jnp.arange(count)[:, None]
    covered = labels.crowd[:, None] & (intersection(boxes, grid) >= CROWD_COVER * area(grid))
    highest = jnp.where(overlaps >= MATCH_IOU, bids, covered).max(0).astype(jnp.int32)
    return jnp.where(highest > 1, highest % count, NONE), highest == 1
