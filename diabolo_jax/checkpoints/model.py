"""Opens a MODEL argument as a network."""

import os
from typing import NamedTuple

import numpy as np

from diabolo_jax.checkpoints.metadata import FILE, Metadata
from diabolo_jax.checkpoints.packing import Packing, Vectors
from diabolo_jax.checkpoints.reading import Checkpoint, check_shapes, read_checkpoint
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of, with_weights


class LoadedModel(NamedTuple):
    model: Diabolo
    metadata: Metadata
    step: int

    @classmethod
    def from_vectors(cls, vectors: Vectors, metadata: Metadata, step: int) -> "LoadedModel":
        on_host = {group: np.array(vector) for group, vector in vectors.items()}
        model = Diabolo(metadata.settings.model, metadata.taxonomy)
        weights = Packing(metadata.layout).unpack(on_host, np)
        return cls(with_weights(model, weights), metadata, step)

    @classmethod
    def from_checkpoint(cls, stored: Checkpoint) -> "LoadedModel":
        folder, metadata, weights, step = stored
        model = Diabolo(metadata.settings.model, metadata.taxonomy)
        wanted = {name: value.shape for name, value in weights_of(model).items()}
        check_shapes(folder / FILE, metadata.shapes, wanted)
        return cls(with_weights(model, weights), metadata, step)


def load_model(model: str | os.PathLike) -> LoadedModel:
    """The averaged weights of a work folder, or those of an export or of hf://OWNER/NAME."""
    return LoadedModel.from_checkpoint(read_checkpoint(model))
