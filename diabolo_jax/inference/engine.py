"""Prediction with a saved model, made to start quickly."""

import os
from functools import cache, cached_property, partial
from typing import Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, UInt8

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.reading import Checkpoint, read_checkpoint
from diabolo_jax.devices import batch_sharding, local_mesh, replicated, suitable_batch
from diabolo_jax.inference.programs import cached_program
from diabolo_jax.structures import Detections, PaddedPredictions


class Engine:
    """Runs a `Predictor`'s program. Once that is in the cache, it never builds the network."""

    def __init__(self, stored: Checkpoint) -> None:
        self.metadata, self._stored = stored.metadata, stored
        self._programs: dict[str, jax.stages.Compiled] = {}

    @classmethod
    def load(cls, model: str | os.PathLike) -> Self:
        """From a work folder, an export, or hf://OWNER/NAME."""
        _refuse_fork()
        return cls(read_checkpoint(model))

    def __reduce__(self) -> tuple[type[Self], tuple[Checkpoint]]:
        """Unpickling touches no device, since a pool hangs if it raises."""
        return type(self), (self._stored,)

    @cached_property
    def batch_size(self) -> int:
        return suitable_batch(self._mesh)

    @cached_property
    def _mesh(self) -> Mesh:
        _refuse_fork()
        return local_mesh()

    @cached_property
    def _weights(self) -> dict[str, jax.Array]:
        return jax.device_put(self._stored.weights, replicated(self._mesh))

    def __call__(
        self,
        images: UInt8[np.ndarray, "batch size size 3"],
        extents: Float[np.ndarray, "batch 2"],
        given: Detections | None = None,
    ) -> PaddedPredictions:
        """Starts the devices on a batch, and does not wait for them."""
        _refuse_fork()
        batch = jax.device_put((images, extents, given), batch_sharding(self._mesh))
        types = str([(array.shape, array.dtype.name) for array in jax.tree.leaves(batch)])
        if types not in self._programs:
            lower = partial(self._lower, *batch)
            self._programs[types] = cached_program(self._identity(types), self._mesh, lower)
        return self._programs[types](self._weights, *batch)

    def _identity(self, types: str) -> tuple[object, ...]:
        """The weights are arguments, so a run's checkpoints and exports share one program."""
        metadata, settings = self.metadata, self.metadata.settings
        chosen = settings.model, settings.predict, settings.train.precision
        return chosen, metadata.taxonomy, metadata.shapes, types

    def _lower(
        self, images: jax.Array, extents: jax.Array, given: Detections | None
    ) -> jax.stages.Lowered:
        # These import Flax, which a start from the cache does without.
        from diabolo_jax.checkpoints.model import LoadedModel
        from diabolo_jax.inference.predictor import Predictor

        model = LoadedModel.from_checkpoint(self._stored).model
        predictor = Predictor(model, self.metadata.settings, self._mesh)
        return predictor.lower(images, extents, given)


_first_process = cache(os.getpid)
"""A forked child inherits its parent's answer."""


def _refuse_fork() -> None:
    if _first_process() != os.getpid():
        raise UserError(
            "This process was forked from one that had loaded a model, and JAX would hang in it. "
            'Start workers with multiprocessing.get_context("spawn"), or load only after the fork.'
        )
