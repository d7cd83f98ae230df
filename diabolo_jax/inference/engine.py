"""Prediction with a saved model, made to start quickly."""

import os
from functools import cache, cached_property, partial
from typing import Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, UInt8

from data_pipelines.errors import UserError
from diabolo_jax.detection.nms import Instances
from diabolo_jax.devices import by_image, local_mesh, replicated, suitable_batch
from diabolo_jax.inference.found import Found
from diabolo_jax.inference.programs import cached_program
from diabolo_jax.saved.stored import Stored, read_stored


class Engine:
    """Runs a `Predictor`'s program. Once that is in the cache, it never builds the network."""

    def __init__(self, stored: Stored) -> None:
        self.description, self._stored = stored.description, stored
        self._programs: dict[str, jax.stages.Compiled] = {}

    @classmethod
    def load(cls, model: str | os.PathLike) -> Self:
        """From a work folder, an export, or hf://OWNER/NAME."""
        _refuse_fork()
        return cls(read_stored(model))

    def __reduce__(self) -> tuple[type[Self], tuple[Stored]]:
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
        given: Instances | None = None,
    ) -> Found:
        """Starts the devices on a batch, and does not wait for them."""
        _refuse_fork()
        batch = jax.device_put((images, extents, given), by_image(self._mesh))
        types = str([(array.shape, array.dtype.name) for array in jax.tree.leaves(batch)])
        if types not in self._programs:
            lower = partial(self._lower, *batch)
            self._programs[types] = cached_program(self._identity(types), self._mesh, lower)
        return self._programs[types](self._weights, *batch)

    def _identity(self, types: str) -> tuple[object, ...]:
        """The weights are arguments, so a run's checkpoints and exports share one program."""
        description, settings = self.description, self.description.settings
        chosen = settings.model, settings.predict, settings.train.precision
        return chosen, description.taxonomy, description.shapes, types

    def _lower(
        self, images: jax.Array, extents: jax.Array, given: Instances | None
    ) -> jax.stages.Lowered:
        # These import Flax, which a start from the cache does without.
        from diabolo_jax.inference.predictor import Predictor
        from diabolo_jax.saved.model import SavedModel

        model = SavedModel.from_stored(self._stored).model
        predictor = Predictor(model, self.description.settings, self._mesh)
        return predictor.lower(images, extents, given)


_first_process = cache(os.getpid)
"""A forked child inherits its parent's answer."""


def _refuse_fork() -> None:
    if _first_process() != os.getpid():
        raise UserError(
            "This process was forked from one that had loaded a model, and JAX would hang in it. "
            'Start workers with multiprocessing.get_context("spawn"), or load only after the fork.'
        )
