"""A model in memory as a checkpoint, which is what prediction and export take."""

from pathlib import Path

import numpy as np

from diabolo_jax.checkpoints.metadata import Metadata
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of
from diabolo_jax.settings import Settings


def as_checkpoint(model: Diabolo, settings: Settings) -> Checkpoint:
    layout = Packing.of(model).layout
    metadata = Metadata(settings, model.taxonomy, "none: random weights", {}, layout)
    weights = {name: np.asarray(tensor) for name, tensor in weights_of(model).items()}
    return Checkpoint(Path(), metadata, weights, 0)
