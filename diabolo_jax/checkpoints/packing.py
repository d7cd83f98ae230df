"""Thousands of small tensors, packed into a few long vectors.

The optimiser, the EMA and a checkpoint then each handle a handful of arrays. That
takes less time to compile, to launch and to save than an operation for every tensor.
"""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx

from diabolo_jax.models.weights import Weights, stored_weights, variables
from diabolo_jax.ops.split import split

Vectors = dict[str, Any]
"""By group: a part of the model, a dot, and `kernels`, `others` or `statistics`."""


PARTS = {"detector/backbone/": "backbone", "detector/": "detector", "": "interaction"}
"""By how a weight's name starts."""


def part_of(group: str) -> str:
    return group.partition(".")[0]


def kind_of(group: str) -> str:
    return group.partition(".")[2]


@dataclass(frozen=True)
class Packing:
    """For each group, the names and shapes of its tensors, in order."""

    layout: dict[str, dict[str, tuple[int, ...]]]

    @classmethod
    def of(cls, model: nnx.Module) -> "Packing":
        """Tensors that the optimiser treats alike share a group."""
        layout: dict[str, dict[str, tuple[int, ...]]] = {}
        every = variables(model)
        for name in stored_weights(model):
            part = next(part for prefix, part in PARTS.items() if name.startswith(prefix))
            kind = "kernels" if name.endswith("/kernel") else "others"
            kind = "statistics" if isinstance(every[name], nnx.BatchStat) else kind
            layout.setdefault(f"{part}.{kind}", {})[name] = every[name].shape
        return cls(layout)

    @property
    def sizes(self) -> dict[str, int]:
        return {
            group: sum(map(math.prod, shapes.values())) for group, shapes in self.layout.items()
        }

    def pack(self, weights: Weights, arrays: ModuleType = jnp) -> Vectors:
        """The groups that these weights fill. On the host, pass NumPy as `arrays`."""
        return {
            group: arrays.concatenate([weights[name].ravel() for name in shapes])
            for group, shapes in self.layout.items()
            if shapes.keys() <= weights.keys()
        }

    def unpack(self, vectors: Vectors, arrays: ModuleType = jnp) -> Weights:
        weights = {}
        for group, vector in vectors.items():
            shapes = self.layout[group]
            sizes = tuple(math.prod(shape) for shape in shapes.values())
            parts = (
                np.split(vector, np.cumsum(sizes)[:-1])
                if arrays is np
                else split(vector, sizes=sizes)
            )
            for (name, shape), part in zip(shapes.items(), parts, strict=True):
                weights[name] = part.reshape(shape)
        return weights
