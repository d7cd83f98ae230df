"""Box geometry. Boxes are `[x1, y1, x2, y2]`, and every function broadcasts."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

Boxes = Float[Array, "*boxes 4"]
PerBox = Float[Array, "*boxes"]

MATCH_IOU = 0.5
TINY = 1e-8
MAX_LOG_GROWTH = 8.0
"""Keeps a wild size offset from overflowing."""


def centres(boxes: Boxes) -> Float[Array, "*boxes 2"]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Boxes) -> Float[Array, "*boxes 2"]:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Boxes) -> PerBox:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Boxes, b: Boxes) -> PerBox:
    width = jnp.minimum(a[..., 2], b[..., 2]) - jnp.maximum(a[..., 0], b[..., 0])
    height = jnp.minimum(a[..., 3], b[..., 3]) - jnp.maximum(a[..., 1], b[..., 1])
    return jnp.maximum(width, 0) * jnp.maximum(height, 0)


def iou(a: Boxes, b: Boxes) -> PerBox:
    shared = intersection(a, b)
    return shared / jnp.maximum(area(a) + area(b) - shared, TINY)


def encode(boxes: Boxes, anchors: Boxes) -> Float[Array, "*boxes 4"]:
    """The centre's shift in anchor sizes, and the logarithm of the growth in size."""
    shift = (centres(boxes) - centres(anchors)) / sizes(anchors)
    growth = jnp.log(jnp.maximum(sizes(boxes), TINY) / sizes(anchors))
    return jnp.concatenate([shift, growth], -1)


def decode(offsets: Float[Array, "*boxes 4"], anchors: Boxes) -> Boxes:
    centre = centres(anchors) + offsets[..., :2] * sizes(anchors)
    half = sizes(anchors) * jnp.exp(jnp.minimum(offsets[..., 2:], MAX_LOG_GROWTH)) / 2
    return jnp.concatenate([centre - half, centre + half], -1)
