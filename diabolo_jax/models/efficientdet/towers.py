"""The class and box heads, and the tower that they share a design with the interaction branch."""

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.models.efficientdet.anchors import ANCHORS_PER_CELL, STRIDES
from diabolo_jax.models.efficientdet.family import Architecture
from diabolo_jax.models.efficientdet.layers import BatchNorm, DepthwiseConv, SeparableConv
from diabolo_jax.models.layers import Axis, OutputLayer
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.ops.remat import rematerialisable

Cells = Float[Array, "batch cells channels"]
"""Every level's cells in a row, finest level first: the order of the anchors."""


class TowerLayer(nnx.Module):
    """One convolution for all levels, and a batch norm for each."""

    def __init__(self, width: int, rng: Generator) -> None:
        self.convolution = SeparableConv(width, rng)
        self.norms = nnx.List([BatchNorm(width, silu=True) for _ in STRIDES])

    def __call__(self, levels: list[Maps], train: bool) -> list[Maps]:
        return [
            norm(self.convolution(maps), train)
            for norm, maps in zip(self.norms, levels, strict=True)
        ]


class Tower(nnx.Module):
    """Convolutional blocks, and the depthwise half of the layer that gives the outputs."""

    remat = False

    def __init__(self, width: int, layers: int, rng: Generator) -> None:
        self.layers = nnx.List([TowerLayer(width, rng) for _ in range(layers)])
        self.last = DepthwiseConv(width, rng)

    @rematerialisable
    def __call__(self, levels: list[Maps], train: bool) -> Cells:
        for layer in self.layers:
            levels = layer(levels, train)
        levels = [self.last(maps) for maps in levels]
        return jnp.concatenate([maps.reshape(len(maps), -1, maps.shape[-1]) for maps in levels], 1)


class DenseHead(nnx.Module):
    def __init__(
        self,
        architecture: Architecture,
        outputs: int,
        rng: Generator,
        prior: float = 0.5,
        axis: Axis = None,
    ) -> None:
        width = architecture.width
        self.tower = Tower(width, architecture.head_layers, rng)
        self.output = OutputLayer(width, (ANCHORS_PER_CELL, outputs), rng, prior=prior, axis=axis)

    def __call__(self, levels: list[Maps], train: bool) -> Float[Array, "batch anchors outputs"]:
        outputs = self.output(self.tower(levels, train))
        return outputs.reshape(len(outputs), -1, outputs.shape[-1])
