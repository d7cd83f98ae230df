"""The whole of prediction as one function with fixed shapes: pixels in, triplets out."""

import jax
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, UInt8

from diabolo_jax.detection.nms import Instances, detect
from diabolo_jax.devices import matmul_precision
from diabolo_jax.inference.found import Found
from diabolo_jax.inference.triplets import read_triplets
from diabolo_jax.models.diabolo import Diabolo, Outputs
from diabolo_jax.models.weights import Weights, with_weights
from diabolo_jax.settings import PredictSettings


def predict(
    model: Diabolo,
    settings: PredictSettings,
    dtype: DTypeLike,
    weights: Weights,
    images: UInt8[Array, "batch height width 3"],
    extents: Float[Array, "batch 2"],
    given: Instances | None = None,
) -> Found:
    """Detect instances, unless they are given, and read the interaction branch at their boxes."""
    network = with_weights(model, weights)
    anchors = network.anchors(images)

    def in_image(outputs: Outputs, extent: Array, instances: Instances | None) -> Found:
        if instances is None:
            instances = detect(outputs.class_logits, outputs.box_offsets, anchors, extent, settings)
        if network.interaction is None:
            return Found(instances, None)
        judged = network.interaction.judge(
            outputs.interaction_features, instances, anchors, settings
        )
        triplets = read_triplets(instances, judged, network.taxonomy, settings.max_targets)
        return Found(instances, triplets)

    with matmul_precision(dtype):
        return jax.vmap(in_image)(network(images, dtype), extents, given)
