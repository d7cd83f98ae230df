"""Non-maximum suppression (NMS), with fixed shapes."""

import jax
import jax.numpy as jnp
from jax import Array

from diabolo_jax.ops.boxes import iou
from diabolo_jax.structures import Detections


def nms(candidates: Detections, count: int, threshold: float) -> Detections:
    """Greedy, within each class. The candidates come best first."""
    boxes, classes, scores = candidates
    places, none_left = jnp.arange(len(scores), dtype=jnp.float32), len(scores)

    def keep_first(waiting: Array, _: None) -> tuple[Array, Array]:
        first = waiting.min().astype(jnp.int32)
        repeats = (classes == classes[first]) & (iou(boxes[first], boxes) > threshold)
        return jnp.where(repeats | (places == first), none_left, waiting), first

    _, kept = jax.lax.scan(keep_first, places, length=count)
    return Detections(boxes[kept], classes[kept], jnp.where(kept < none_left, scores[kept], 0))
