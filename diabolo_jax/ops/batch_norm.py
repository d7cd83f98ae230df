"""Batch normalisation, with the activation that follows it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from diabolo_jax.ops.dispatch import Kernel, Maps

EPSILON = 1e-3
POSITIONS = (0, 1, 2)

PerChannel = Float[Array, " channels"]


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
    return (jax.nn.silu(result) if silu else result).astype(maps.dtype)


def silu_slope(before: Array) -> Array:
    # Not `sigmoid`: XLA would share that with the forward pass, by keeping it in memory.
    gate = (1 + jnp.tanh(before / 2)) / 2
    return gate * (1 + before * (1 - gate))


def _by_batch(maps: Maps, scale: PerChannel, bias: PerChannel, silu: bool) -> tuple[Maps, Moments]:
    """Two passes: the mean of squares loses the variance of a channel that is far from zero."""
    mean = maps.mean(POSITIONS, jnp.float32)
    moments = Moments(mean, jnp.square(maps - mean).mean(POSITIONS))
    return normalise(maps, moments, scale, bias, silu), moments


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


@partial(jax.jit, static_argnums=0)
def _backward(
    silu: bool, saved: _Saved, gradients: tuple[Maps, Moments]
) -> tuple[Maps, PerChannel, PerChannel]:
    """It keeps only the input, and takes two sums."""
    # The barrier stops XLA from keeping the forward pass's intermediates in place of these.
    maps, moments, scale, bias = jax.lax.optimization_barrier(saved)
    inverse_deviation = jax.lax.rsqrt(moments.variance + EPSILON)
    gain = scale * inverse_deviation
    gradient = gradients[0].astype(jnp.float32)
    if silu:
        before = maps * gain + (bias - moments.mean * gain)
        gradient *= silu_slope(before)
    of_bias = gradient.sum(POSITIONS)
    of_scale = ((gradient * maps).sum(POSITIONS) - moments.mean * of_bias) * inverse_deviation
    count = positions(maps)
    slope = gain * of_scale * inverse_deviation / count
    of_maps = gradient * gain - maps * slope + (moments.mean * slope - gain * of_bias / count)
    return of_maps.astype(maps.dtype), of_scale, of_bias


_fused = jax.custom_vjp(_by_batch, nondiff_argnums=(3,))
_fused.defvjp(_forward, _backward)
normalise_by_batch = Kernel(_by_batch, cpu=_fused, portable=True)
