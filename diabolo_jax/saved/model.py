"""Opens a MODEL argument."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.errors import UserError
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import with_weights
from diabolo_jax.saved.checkpoints import FOLDER, Checkpoints
from diabolo_jax.saved.description import Description, read_description
from diabolo_jax.training.packing import Packing, Vectors


class SavedModel(NamedTuple):
    model: Diabolo
    description: Description
    step: int

    @classmethod
    def from_vectors(cls, vectors: Vectors, description: Description, step: int) -> "SavedModel":
        on_host = {group: np.array(vector) for group, vector in vectors.items()}
        model = Diabolo(description.settings.model, description.taxonomy)
        weights = Packing(description.layout).unpack(on_host, np)
        return cls(with_weights(model, weights), description, step)


def load_model(folder: Path) -> SavedModel:
    """The averaged weights of a work folder's latest checkpoint."""
    description = read_description(folder)
    if (folder / FOLDER).exists():
        with Checkpoints(folder, read_only=True) as checkpoints:
            if (step := checkpoints.latest) is not None:
                vectors = checkpoints.restore_model(step, Packing(description.layout).sizes)
                return SavedModel.from_vectors(vectors, description, step)
    raise UserError(f"{folder} has no checkpoint yet. Let `diabolo train` run until it saves one.")
