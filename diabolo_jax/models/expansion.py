"""The widening layer of an EfficientNet block, whose output is the network's largest tensor."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.models.depthwise import Maps
from diabolo_jax.models.layers import Normalised, Pointwise
from diabolo_jax.models.normalisation import (
    EPSILON,
    POSITIONS,
    Moments,
    PerChannel,
    positions,
    silu_slope,
)
from diabolo_jax.models.pointwise import pointwise, sum_of_outer_products

MIN_POSITIONS_PER_INPUT = 32
"""With fewer, the covariance costs more than the passes that it saves."""


class Expansion(Normalised[Pointwise]):
    """A pointwise convolution, batch norm and SiLU."""

    def __init__(self, inputs: int, outputs: int, rng: Generator) -> None:
        super().__init__(Pointwise(inputs, outputs, rng), outputs, silu=True)

    def __call__(self, maps: Maps, train: bool) -> Maps:
        if not train or positions(maps) < MIN_POSITIONS_PER_INPUT * maps.shape[-1]:
            return super().__call__(maps, train)
        weights = self.convolution.kernel, self.norm.scale, self.norm.bias
        wide, moments = expand_by_batch(maps, *(each.get_value() for each in weights))
        self.norm.keep(moments, positions(maps))
        return wide


@jax.jit
def expand_by_batch(
    maps: Maps, kernel: Float[Array, "inputs channels"], scale: PerChannel, bias: PerChannel
) -> tuple[Maps, Moments]:
    """The output's moments follow from the narrow input's mean and covariance.

    So batch norm folds into the kernel even in training, and neither it nor its gradient has to
    pass over the wide maps.
    """
    mean = maps.mean(POSITIONS, jnp.float32)
    centred = (maps - mean).astype(maps.dtype)
    covariance = _scatter(centred) / positions(maps)
    variance = jnp.maximum((jnp.matmul(covariance, kernel, precision="highest") * kernel).sum(0), 0)
    wide = pointwise(centred, kernel * scale * jax.lax.rsqrt(variance + EPSILON))
    return _silu_after(wide, bias), Moments((mean[:, None] * kernel).sum(0), variance)


@jax.custom_vjp
def _silu_after(maps: Maps, bias: PerChannel) -> Maps:
    """Its gradient keeps only the input."""
    return jax.nn.silu(maps + bias).astype(maps.dtype)


def _backward(saved: tuple[Maps, PerChannel], gradient: Maps) -> tuple[Maps, PerChannel]:
    maps, bias = jax.lax.optimization_barrier(saved)
    gradient = (gradient * silu_slope(maps + bias)).astype(maps.dtype)
    return gradient, gradient.sum(POSITIONS, jnp.float32)


_silu_after.defvjp(lambda maps, bias: (_silu_after(maps, bias), (maps, bias)), _backward)


@jax.custom_vjp
def _scatter(maps: Maps) -> Float[Array, "channels channels"]:
    """Its gradient takes one product, where autodiff would take one for each operand."""
    return sum_of_outer_products(maps, maps)


_scatter.defvjp(
    lambda maps: (_scatter(maps), maps),
    lambda maps, gradient: (pointwise(maps, gradient + gradient.T),),
)
