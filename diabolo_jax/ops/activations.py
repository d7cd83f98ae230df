"""SiLU, and its slope for the gradients that are written out."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from diabolo_jax.ops.dispatch import Kernel

LINEAR, CONSTANT = 8.677839, 25.039106
"""A minimax fit of 2^f = (f^2 + a f + b) / (f^2 - a f + b), for |f| <= 1/2, to 5 parts in 10^7."""
MANTISSA_BITS, EXPONENT_BIAS, MAX_EXPONENT = 23, 127, np.float32(120)


@jax.custom_jvp
def _rational(logits: Array) -> Array:
    """1 / (1 + 2^(n + f)), in float32. The fit of 2^f shares the sigmoid's one division."""
    power = lax.clamp(-MAX_EXPONENT, jnp.float32(logits) * -math.log2(math.e), MAX_EXPONENT)
    whole = lax.round(power, lax.RoundingMethod.TO_NEAREST_EVEN)
    fraction = power - whole
    even, odd = fraction * fraction + CONSTANT, fraction * LINEAR
    # The sum leaves the biased exponent in the lowest bits, from where it is shifted into place.
    exponent = (whole + (2**MANTISSA_BITS + EXPONENT_BIAS)).view(jnp.int32)
    scale = (exponent << MANTISSA_BITS).view(jnp.float32)
    return ((even - odd) / (even - odd + scale * (even + odd))).astype(logits.dtype)


_rational.defjvps(lambda tangent, result, _logits: tangent * result * (1 - result))
sigmoid = Kernel(jax.nn.sigmoid, cpu=_rational, portable=True)


def silu(before: Array) -> Array:
    return before * sigmoid(before)


def silu_slope(before: Array) -> Array:
    # Not `sigmoid`: XLA would share that with the forward pass, by keeping it in memory.
    gate = (1 + jnp.tanh(before / 2)) / 2
    return gate * (1 + before * (1 - gate))
