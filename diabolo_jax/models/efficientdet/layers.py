"""The layers that the backbone, the BiFPN and the towers are made of."""

from typing import Generic, TypeVar

import numpy as np
from flax import nnx
from numpy.random import Generator

from diabolo_jax.models.layers import random_kernel
from diabolo_jax.ops.batch_norm import Moments, normalise, normalise_by_batch, positions
from diabolo_jax.ops.depthwise import depthwise_conv
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.ops.expansion import expand_by_batch
from diabolo_jax.ops.pointwise import pointwise_conv
from diabolo_jax.ops.stem import stem_conv


class BatchNorm(nnx.Module):
    """In training it keeps the batch's own statistics, which share the weights' EMA."""

    def __init__(self, channels: int, *, silu: bool) -> None:
        self.scale = nnx.Param(np.ones(channels, np.float32))
        self.bias = nnx.Param(np.zeros(channels, np.float32))
        self.mean: nnx.BatchStat = nnx.BatchStat(np.zeros(channels, np.float32))
        self.variance: nnx.BatchStat = nnx.BatchStat(np.ones(channels, np.float32))
        self.silu = silu

    def __call__(self, maps: Maps, train: bool) -> Maps:
        scale, bias = self.scale.get_value(), self.bias.get_value()
        if not train:
            moments = Moments(self.mean.get_value(), self.variance.get_value())
            return normalise(maps, moments, scale, bias, self.silu)
        maps, moments = normalise_by_batch(maps, scale, bias, silu=self.silu)
        self.keep(moments, positions(maps))
        return maps

    def keep(self, moments: Moments, count: int) -> None:
        self.mean.set_value(moments.mean)
        self.variance.set_value(moments.variance * (count / max(count - 1, 1)))


class StemConv(nnx.Module):
    def __init__(self, channels: int, rng: Generator) -> None:
        self.kernel = random_kernel((3, 3, 3, channels), 27**-0.5, rng)

    def __call__(self, images: Maps) -> Maps:
        return stem_conv(images, self.kernel.get_value().astype(images.dtype))


class PointwiseConv(nnx.Module):
    """A 1 x 1 convolution. It has no bias, which the batch norm after it would cancel."""

    def __init__(self, inputs: int, outputs: int, rng: Generator) -> None:
        self.kernel = random_kernel((inputs, outputs), inputs**-0.5, rng)

    def __call__(self, maps: Maps) -> Maps:
        return pointwise_conv(maps, self.kernel.get_value())


class DepthwiseConv(nnx.Module):
    def __init__(self, channels: int, rng: Generator, size: int = 3, stride: int = 1) -> None:
        self.kernel = random_kernel((size, size, channels), 1 / size, rng)
        self.stride = stride

    def __call__(self, maps: Maps) -> Maps:
        return depthwise_conv(maps, self.kernel.get_value().astype(maps.dtype), stride=self.stride)


class SeparableConv(nnx.Module):
    def __init__(self, channels: int, rng: Generator) -> None:
        self.depthwise = DepthwiseConv(channels, rng)
        self.pointwise = PointwiseConv(channels, channels, rng)

    def __call__(self, maps: Maps) -> Maps:
        return self.pointwise(self.depthwise(maps))


Convolution = TypeVar("Convolution", bound=nnx.Module)


class ConvNorm(nnx.Module, Generic[Convolution]):
    """A convolution, its batch norm, and perhaps SiLU."""

    def __init__(self, convolution: Convolution, channels: int, *, silu: bool) -> None:
        self.convolution = convolution
        self.norm = BatchNorm(channels, silu=silu)

    def __call__(self, maps: Maps, train: bool) -> Maps:
        return self.norm(self.convolution(maps), train)


class Expansion(ConvNorm[PointwiseConv]):
    def __init__(self, inputs: int, outputs: int, rng: Generator) -> None:
        super().__init__(PointwiseConv(inputs, outputs, rng), outputs, silu=True)

    def __call__(self, maps: Maps, train: bool) -> Maps:
        if not train:
            return super().__call__(maps, train)
        weights = self.convolution.kernel, self.norm.scale, self.norm.bias
        wide, moments = expand_by_batch(maps, *(each.get_value() for each in weights))
        self.norm.keep(moments, positions(maps))
        return wide
