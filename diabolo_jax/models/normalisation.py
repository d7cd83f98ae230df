"""Batch normalisation, with the activation that follows it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float

from diabolo_jax.models.depthwise import Maps

EPSILON = 1e-3
POSITIONS = (0, 1, 2)

PerChannel = Float[Array, " channels"]


class Moments(NamedTuple):
    mean: PerChannel
    variance: PerChannel


class BatchNorm(nnx.Module):
    """In training it keeps the batch's own statistics; the step averages them with the weights."""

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
        maps, moments = normalise_by_batch(maps, scale, bias, self.silu)
        self.keep(moments, positions(maps))
        return maps

    def keep(self, moments: Moments, count: int) -> None:
        self.mean.set_value(moments.mean)
        self.variance.set_value(moments.variance * (count / max(count - 1, 1)))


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


@jax.jit
def batch_moments(maps: Maps) -> Moments:
    """Two passes: the mean of squares loses the variance of a channel that is far from zero."""
    mean = maps.mean(POSITIONS, jnp.float32)
    return Moments(mean, jnp.square(maps - mean).mean(POSITIONS))


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def normalise_by_batch(
    maps: Maps, scale: PerChannel, bias: PerChannel, silu: bool
) -> tuple[Maps, Moments]:
    """`normalise` by `batch_moments`. Its gradient keeps only the input, and takes two sums."""
    return _forward(maps, scale, bias, silu)[0]


class _Saved(NamedTuple):
    maps: Maps
    moments: Moments
    scale: PerChannel
    bias: PerChannel


def _forward(
    maps: Maps, scale: PerChannel, bias: PerChannel, silu: bool
) -> tuple[tuple[Maps, Moments], _Saved]:
    moments = batch_moments(maps)
    return (normalise(maps, moments, scale, bias, silu), moments), _Saved(
        maps, moments, scale, bias
    )


@partial(jax.jit, static_argnums=0)
def _backward(
    silu: bool, saved: _Saved, gradients: tuple[Maps, Moments]
) -> tuple[Maps, PerChannel, PerChannel]:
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


normalise_by_batch.defvjp(_forward, _backward)
