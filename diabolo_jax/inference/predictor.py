"""Prediction, compiled for a mesh."""

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, UInt8

from data_pipelines.batch import Array
from diabolo_jax.devices import batch_sharding, compiler_options, compute_dtype, replicated
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import Weights, weights_of, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.structures import Detections, PaddedPredictions


class Predictor:
    """`predict`, jitted over a mesh, with its weights on the devices."""

    def __init__(self, model: Diabolo, settings: Settings, mesh: Mesh) -> None:
        dtype = compute_dtype(settings.train.precision, mesh)

        def function(
            weights: Weights, images: Array, extents: Array, given: Detections | None
        ) -> PaddedPredictions:
            return with_weights(model, weights)(images, extents, given, settings.predict, dtype)

        self.mesh, self.jitted = mesh, jax.jit(function, compiler_options=compiler_options(mesh))
        self.load(model)

    def load(self, model: Diabolo) -> None:
        """Take the weights of another model of the same shape."""
        self.weights = jax.device_put(weights_of(model), replicated(self.mesh))

    def __call__(
        self,
        images: UInt8[np.ndarray, "batch height width 3"],
        extents: Float[np.ndarray, "batch 2"],
        given: Detections | None = None,
    ) -> PaddedPredictions:
        batch = jax.device_put((images, extents, given), batch_sharding(self.mesh))
        return self.jitted(self.weights, *batch)

    def lower(
        self, images: Array, extents: Array, given: Detections | None = None
    ) -> jax.stages.Lowered:
        """The program for batches like this one."""
        batch = jax.device_put((images, extents, given), batch_sharding(self.mesh))
        return self.jitted.lower(self.weights, *batch)
