"""What a BiFPN node does first: SiLU of a weighted sum of maps."""

import math
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from diabolo_jax.ops.activations import silu, silu_slope
from diabolo_jax.ops.dispatch import Kernel, Maps

Shares = Float[Array, " inputs"]

CELLS_PER_SUM = 16


def _weighted_sum(inputs: list[Maps], shares: Shares) -> Array:
    return reduce(jnp.add, map(jnp.multiply, inputs, shares))


def _plain(inputs: list[Maps], shares: Shares) -> Maps:
    return silu(_weighted_sum(inputs, shares)).astype(inputs[0].dtype)


def _backward(saved: tuple[list[Maps], Shares], gradient: Maps) -> tuple[list[Maps], Shares]:
    """It writes one map, in the inputs' precision, from which the other gradients follow."""
    inputs, shares = saved
    batch, _, width, channels = shape = gradient.shape
    runs = batch, -1, math.gcd(width, CELLS_PER_SUM) * channels
    gradient, *inputs = (maps.reshape(runs) for maps in (gradient, *inputs))
    gradient *= silu_slope(_weighted_sum(inputs, shares)).astype(gradient.dtype)
    sums = [(gradient.astype(jnp.float32) * maps).sum(2) for maps in inputs]
    of_inputs = [(gradient * share).astype(gradient.dtype).reshape(shape) for share in shares]
    return of_inputs, jnp.stack(sums).sum((1, 2))


_lean = jax.custom_vjp(_plain)
_lean.defvjp(lambda *inputs: (_plain(*inputs), inputs), _backward)
fuse = Kernel(_plain, cpu=_plain, gpu=_lean, portable=True)
