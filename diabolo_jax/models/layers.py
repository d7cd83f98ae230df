"""The convolutions that the backbone, the BiFPN and the heads are made of.

Weights are drawn with NumPy: JAX would compile a program for each of their hundreds of shapes.
"""

import math
from typing import Generic, TypeVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.models.depthwise import Maps, depthwise
from diabolo_jax.models.normalisation import BatchNorm
from diabolo_jax.models.pointwise import pointwise


def random_kernel(shape: tuple[int, ...], deviation: float, rng: Generator) -> nnx.Param:
    return nnx.Param(rng.standard_normal(shape, np.float32) * np.float32(deviation))


class Pointwise(nnx.Module):
    """A 1 x 1 convolution. It has no bias, which the batch norm after it would cancel."""

    def __init__(self, inputs: int, outputs: int, rng: Generator) -> None:
        self.kernel = random_kernel((inputs, outputs), inputs**-0.5, rng)

    def __call__(self, maps: Maps) -> Maps:
        return pointwise(maps, self.kernel.get_value())


class Depthwise(nnx.Module):
    def __init__(self, channels: int, rng: Generator, size: int = 3, stride: int = 1) -> None:
        self.kernel = random_kernel((size, size, channels), 1 / size, rng)
        self.stride = stride

    def __call__(self, maps: Maps) -> Maps:
        return depthwise(maps, self.kernel.get_value(), self.stride)


class Separable(nnx.Module):
    def __init__(self, channels: int, rng: Generator) -> None:
        self.depthwise = Depthwise(channels, rng)
        self.pointwise = Pointwise(channels, channels, rng)

    def __call__(self, maps: Maps) -> Maps:
        return self.pointwise(self.depthwise(maps))


Convolution = TypeVar("Convolution", bound=nnx.Module)


class Normalised(nnx.Module, Generic[Convolution]):
    """A convolution, its batch norm, and perhaps SiLU."""

    def __init__(self, convolution: Convolution, channels: int, *, silu: bool) -> None:
        self.convolution = convolution
        self.norm = BatchNorm(channels, silu=silu)

    def __call__(self, maps: Maps, train: bool) -> Maps:
        return self.norm(self.convolution(maps), train)


class Projection(nnx.Module):
    """A linear map with a bias, to outputs of any shape, in float32."""

    def __init__(
        self,
        inputs: int,
        outputs: tuple[int, ...],
        rng: Generator,
        deviation: float = 0.01,
        prior: float = 0.5,
    ) -> None:
        self.kernel = random_kernel((inputs, *outputs), deviation, rng)
        self.bias = nnx.Param(np.full(outputs, math.log(prior / (1 - prior)), np.float32))

    def __call__(self, features: Float[Array, "*places inputs"]) -> Float[Array, "..."]:
        kernel, bias = self.kernel.get_value(), self.bias.get_value()
        matrix = kernel.reshape(len(kernel), bias.size)
        outputs = pointwise(features, matrix, jnp.float32) + bias.ravel()
        return outputs.reshape(*features.shape[:-1], *bias.shape)
