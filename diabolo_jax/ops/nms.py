"""Non-maximum suppression (NMS), with fixed shapes."""

import jax
import jax.numpy as jnp
from jax import Array

from diabolo_jax.devices import traced_platform
from diabolo_jax.ops.boxes import iou
from diabolo_jax.structures import Detections

GPU_UNROLL = 20
"""Each trip of a loop launches kernels of its own, to count and to store."""


def nms(candidates: Detections, count: int, threshold: float) -> Detections:
    """Greedy, within each class. The candidates come best first."""
    boxes, classes, scores = candidates
    places, none_left = jnp.arange(len(scores), dtype=jnp.float32), len(scores)

    def keep_first(waiting: Array, _: None) -> tuple[Array, Array]:
        first = waiting.min().astype(jnp.int32)
        repeats = (classes == classes[first]) & (iou(boxes[first], boxes) > threshold)
        return jnp.where(repeats | (places == first), none_left, waiting), first

    unroll = GPU_UNROLL if traced_platform() == "gpu" else 1
    _, kept = jax.lax.scan(keep_first, places, length=count, unroll=unroll)
    return Detections(boxes[kept], classes[kept], jnp.where(kept < none_left, scores[kept], 0))
