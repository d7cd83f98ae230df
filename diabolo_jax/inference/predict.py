"""The whole of prediction as one function with fixed shapes: pixels in, triplets out."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Float, UInt8

from diabolo_jax.detection.nms import Instances, best_candidates, suppress
from diabolo_jax.devices import by_image, compiler_options, compute_dtype, replicated
from diabolo_jax.inference.triplets import Triplets, read_triplets
from diabolo_jax.models.diabolo import Diabolo, Outputs
from diabolo_jax.models.weights import Weights, weights_of, with_weights
from diabolo_jax.settings import PredictSettings, Settings


class Found(NamedTuple):
    """What is in each image of a batch, in the pixels of its square."""

    instances: Instances
    triplets: Triplets | None
    """None where the taxonomy has no verbs."""


class Predictor:
    """`predict`, jitted over a mesh, with its weights on the devices."""

    def __init__(self, model: Diabolo, settings: Settings, mesh: Mesh) -> None:
        dtype = compute_dtype(settings.train.precision, mesh)
        self.mesh, self.jitted = (
            mesh,
            jax.jit(
                partial(predict, model, settings.predict, dtype),
                compiler_options=compiler_options(mesh),
            ),
        )
        self.load(model)

    def load(self, model: Diabolo) -> None:
        """Take the weights of another model of the same shape."""
        self.weights = jax.device_put(weights_of(model), replicated(self.mesh))

    def __call__(
        self,
        images: UInt8[np.ndarray, "batch height width 3"],
        extents: Float[np.ndarray, "batch 2"],
        given: Instances | None = None,
    ) -> Found:
        batch = jax.device_put((images, extents, given), by_image(self.mesh))
        return self.jitted(self.weights, *batch)

    def lower(self, images: np.ndarray, extents: np.ndarray) -> jax.stages.Lowered:
        """The program for batches like this one."""
        return self.jitted.lower(
            self.weights, *jax.device_put((images, extents, None), by_image(self.mesh))
        )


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
            grid = jnp.asarray(anchors.boxes)
            candidates = best_candidates(
                outputs.class_logits, outputs.box_offsets, grid, extent, settings.candidates
            )
            instances = suppress(candidates, settings.max_instances, settings.nms_iou)
        if network.interaction is None or outputs.interaction_cells is None:
            return Found(instances, None)
        best = anchors.best(instances.boxes, network.settings.anchors_per_instance)
        readings = network.interaction.at_instances(outputs.interaction_cells, best)
        triplets = read_triplets(instances, readings, network.taxonomy, settings.max_targets)
        return Found(instances, triplets)

    return jax.vmap(in_image)(network(images, dtype), extents, given)
