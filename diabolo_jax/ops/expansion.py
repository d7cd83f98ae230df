"""An MBConv's widening layer in training: a 1 x 1 convolution, batch norm and SiLU."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from diabolo_jax.ops.activations import silu, silu_slope
from diabolo_jax.ops.batch_norm import (
    EPSILON,
    POSITIONS,
    Moments,
    PerChannel,
    normalise_by_batch,
    positions,
)
from diabolo_jax.ops.dispatch import Kernel, Maps
from diabolo_jax.ops.pointwise import pointwise_conv, sum_of_outer_products

MIN_POSITIONS_PER_INPUT = 32
"""With fewer, the covariance costs more than the passes that it saves."""
MIN_OUTPUTS_ON_A_GPU = 3_000_000
"""Of each image. Folding takes some twenty more kernels, and three more all-reduces."""

Matrix = Float[Array, "inputs channels"]


def _plain(maps: Maps, kernel: Matrix, scale: PerChannel, bias: PerChannel) -> tuple[Maps, Moments]:
    return normalise_by_batch(pointwise_conv(maps, kernel), scale, bias, silu=True)


def _folded(
    maps: Maps, kernel: Matrix, scale: PerChannel, bias: PerChannel
) -> tuple[Maps, Moments]:
    """The output's moments follow from the narrow input's mean and covariance.

    So batch norm folds into the kernel, and never passes over the wide maps.
    """
    if positions(maps) < MIN_POSITIONS_PER_INPUT * maps.shape[-1]:
        return _plain(maps, kernel, scale, bias)
    mean = maps.mean(POSITIONS, jnp.float32)
    centred = (maps - mean).astype(maps.dtype)
    covariance = _scatter(centred) / positions(maps)
    variance = jnp.maximum((jnp.matmul(covariance, kernel, precision="highest") * kernel).sum(0), 0)
    wide = pointwise_conv(centred, kernel * scale * jax.lax.rsqrt(variance + EPSILON))
    return _silu_after(wide, bias), Moments((mean[:, None] * kernel).sum(0), variance)


def _folded_if_large(
    maps: Maps, kernel: Matrix, scale: PerChannel, bias: PerChannel
) -> tuple[Maps, Moments]:
    is_large = positions(maps) // len(maps) * len(bias) >= MIN_OUTPUTS_ON_A_GPU
    return (_folded if is_large else _plain)(maps, kernel, scale, bias)


@jax.custom_vjp
def _silu_after(maps: Maps, bias: PerChannel) -> Maps:
    """Its gradient keeps only the input."""
    return silu(maps + bias).astype(maps.dtype)


def _backward(saved: tuple[Maps, PerChannel], gradient: Maps) -> tuple[Maps, PerChannel]:
    maps, bias = jax.lax.optimization_barrier(saved)
    gradient = gradient * silu_slope(maps + bias).astype(maps.dtype)
    return gradient, gradient.sum(POSITIONS, jnp.float32)


@jax.custom_vjp
def _scatter(maps: Maps) -> Float[Array, "channels channels"]:
    """Its gradient takes one product, where autodiff would take one for each operand."""
    return sum_of_outer_products(maps, maps)


_silu_after.defvjp(lambda maps, bias: (_silu_after(maps, bias), (maps, bias)), _backward)
_scatter.defvjp(
    lambda maps: (_scatter(maps), maps),
    lambda maps, gradient: (pointwise_conv(maps, gradient + gradient.T),),
)
expand_by_batch = Kernel(_plain, cpu=_folded, gpu=_folded_if_large, portable=True)
