"""Batch normalisation, with the activation that follows it."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from diabolo_jax.ops import activations
from diabolo_jax.ops.dispatch import Kernel, Maps

EPSILON = 1e-3
POSITIONS = (0, 1, 2)
ROWS_PER_STRIP = 8
MAX_POSITIONS_AT_ONCE = 256

PerChannel = Float[Array, " channels"]
Strips = Float[Array, "batch strips positions channels"]


class Moments(NamedTuple):
    mean: PerChannel
    variance: PerChannel


def positions(maps: Maps) -> int:
    return maps.size // maps.shape[-1]


@partial(jax.jit, static_argnames="silu")
def normalise(
    maps: Maps, moments: Moments, scale: PerChannel, bias: PerChannel, silu: bool
) -> Maps:
    """Standardise, scale, shift and activate, in float32 whatever the maps are stored in."""
    gain = scale * jax.lax.rsqrt(moments.variance + EPSILON)
    result = maps * gain + (bias - moments.mean * gain)
    return (activations.silu(result) if silu else result).astype(maps.dtype)


def _by_batch(maps: Maps, scale: PerChannel, bias: PerChannel, silu: bool) -> tuple[Maps, Moments]:
    moments = _moments(maps)
    return normalise(maps, moments, scale, bias, silu), moments


def _moments(maps: Maps) -> Moments:
    """The mean of squares needs no second pass, but loses the variance of a channel far from zero.

    That is less than what bfloat16 maps have already lost.
    """
    if maps.dtype == jnp.float32:
        mean = maps.mean(POSITIONS)
        return Moments(mean, jnp.square(maps - mean).mean(POSITIONS))
    strips = _in_strips(maps).astype(jnp.float32)
    sums = _channel_sums(strips, jnp.square(strips))
    mean, squares = (each / positions(maps) for each in sums)
    return Moments(mean, jnp.maximum(squares - jnp.square(mean), 0))


class _Saved(NamedTuple):
    maps: Maps
    moments: Moments
    scale: PerChannel
    bias: PerChannel


def _forward(
    maps: Maps, scale: PerChannel, bias: PerChannel, silu: bool
) -> tuple[tuple[Maps, Moments], _Saved]:
    result, moments = _by_batch(maps, scale, bias, silu)
    return (result, moments), _Saved(maps, moments, scale, bias)


Gradients = tuple[Maps, PerChannel, PerChannel]


def _before_activation(silu: bool, saved: _Saved, gradient: Maps, dtype: DTypeLike) -> Maps:
    maps, moments, scale, bias = saved
    gain = scale * jax.lax.rsqrt(moments.variance + EPSILON)
    gradient = gradient.astype(dtype)
    before = maps * gain + (bias - moments.mean * gain)
    return gradient * activations.silu_slope(before).astype(dtype) if silu else gradient


def _gradients(saved: _Saved, gradient: Maps, total: PerChannel, dot: PerChannel) -> Gradients:
    """From the gradient before the activation, its sum, and its dot product with the maps."""
    maps, moments, scale, _ = saved
    inverse_deviation, count = jax.lax.rsqrt(moments.variance + EPSILON), positions(maps)
    gain, of_scale = scale * inverse_deviation, (dot - moments.mean * total) * inverse_deviation
    slope = gain * of_scale * inverse_deviation / count
    of_maps = gradient * gain - maps * slope + (moments.mean * slope - gain * total / count)
    return of_maps.astype(maps.dtype), of_scale, total


@partial(jax.jit, static_argnums=0)
def _backward(silu: bool, saved: _Saved, gradients: tuple[Maps, Moments]) -> Gradients:
    """It keeps only the input, and takes two sums."""
    # The barrier stops XLA from keeping the forward pass's intermediates in place of these.
    saved = jax.lax.optimization_barrier(saved)
    gradient = _before_activation(silu, saved, gradients[0], jnp.float32)
    return _gradients(
        saved, gradient, gradient.sum(POSITIONS), (gradient * saved.maps).sum(POSITIONS)
    )


@partial(jax.jit, static_argnums=0)
def _narrow_backward(silu: bool, saved: _Saved, gradients: tuple[Maps, Moments]) -> Gradients:
    """A GPU is bound by memory, so what passes between its kernels has the maps' precision."""
    maps = jax.lax.optimization_barrier(_in_strips(saved.maps))
    strips = saved._replace(maps=maps)
    gradient = _before_activation(silu, strips, _in_strips(gradients[0]), maps.dtype)
    sums = _channel_sums(gradient, gradient * maps.astype(jnp.float32))
    of_maps, of_scale, of_bias = _gradients(strips, gradient, *sums)
    return of_maps.reshape(saved.maps.shape), of_scale, of_bias


def _in_strips(maps: Maps) -> Strips:
    batch, height, width, channels = maps.shape
    rows = height if height * width <= MAX_POSITIONS_AT_ONCE else math.gcd(height, ROWS_PER_STRIP)
    return maps.reshape(batch, -1, rows * width, channels)


def _channel_sums(*arrays: Strips) -> list[PerChannel]:
    """In float32. XLA sums a large map in two stages, and this way the arrays share the second."""
    if arrays[0].shape[1] == 1:
        return [each.sum(POSITIONS, jnp.float32) for each in arrays]
    partial_sums = [each.sum(2, jnp.float32) for each in arrays]
    joined = jnp.concatenate(jax.lax.optimization_barrier(partial_sums), 2)
    return jnp.split(joined.sum((0, 1)), len(arrays))


_fused = jax.custom_vjp(_by_batch, nondiff_argnums=(3,))
_fused.defvjp(_forward, _backward)
_lean = jax.custom_vjp(_by_batch, nondiff_argnums=(3,))
_lean.defvjp(_forward, _narrow_backward)
normalise_by_batch = Kernel(_by_batch, cpu=_fused, gpu=_lean, portable=True)
