"""The 1 x 1 convolution, as a matrix product with its gradients written out."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from diabolo_jax.ops.dispatch import Kernel, Maps


def _matmul(
    maps: Float[Array, "*places inputs"],
    kernel: Float[Array, "inputs outputs"],
    dtype: DTypeLike | None = None,
) -> Float[Array, "*places outputs"]:
    """Multiplies in the precision of the maps, which the result keeps unless `dtype` is given."""
    return jnp.matmul(maps, kernel.astype(maps.dtype), preferred_element_type=dtype)


def _outer_products(
    a: Float[Array, "*places m"], b: Float[Array, "*places n"]
) -> Float[Array, "m n"]:
    places = tuple(range(a.ndim - 1))
    return jnp.tensordot(a, b, (places, places), preferred_element_type=jnp.float32)


def sum_of_outer_products(
    a: Float[Array, "*places m"], b: Float[Array, "*places n"]
) -> Float[Array, "m n"]:
    """XLA's CPU backend copies the left operand to transpose it, so that is the narrower one."""
    if a.shape[-1] < b.shape[-1]:
        return _outer_products(a, b)
    return lax.optimization_barrier(_outer_products(b, a)).T


def _forward(
    maps: Array, kernel: Array, dtype: DTypeLike | None
) -> tuple[Array, tuple[Array, ...]]:
    return _matmul(maps, kernel, dtype), (maps, kernel)


def _backward(
    of_kernel: Callable, _: DTypeLike | None, saved: tuple[Array, ...], gradient: Array
) -> tuple[Array, Array]:
    """Both products are in the maps' precision, even after a float32 result."""
    maps, kernel = saved
    gradient = gradient.astype(maps.dtype)
    return gradient @ kernel.astype(maps.dtype).T, of_kernel(maps, gradient)


def _with_gradient(of_kernel: Callable) -> Callable:
    tuned = jax.custom_vjp(_matmul, nondiff_argnums=(2,))
    tuned.defvjp(_forward, partial(_backward, of_kernel))
    return tuned


pointwise_conv = Kernel(
    _matmul, _with_gradient(sum_of_outer_products), _with_gradient(_outer_products), portable=True
)


def _gate_maps(maps: Maps, gates: Float[Array, "batch inputs"], kernel: Array) -> Maps:
    return pointwise_conv(maps * gates[:, None, None].astype(maps.dtype), kernel)


def _gate_kernel(maps: Maps, gates: Float[Array, "batch inputs"], kernel: Array) -> Maps:
    """Only where the kernel is much the smaller."""
    if maps[0].size <= 4 * kernel.size:
        return _gate_maps(maps, gates, kernel)
    return jax.vmap(pointwise_conv)(maps, gates[..., None] * kernel)


gated_pointwise_conv = Kernel(_gate_maps, cpu=_gate_kernel, gpu=_gate_kernel, portable=True)


def _add_bias(features: Array, kernel: Array, bias: Float[Array, " outputs"]) -> Array:
    """The result is float32."""
    return pointwise_conv(features, kernel, dtype=jnp.float32) + bias


def _bias_as_a_row(features: Array, kernel: Array, bias: Float[Array, " outputs"]) -> Array:
    """One more input, always 1, saves a pass over outputs that are many times as wide."""
    if len(bias) <= 4 * len(kernel) or features.dtype != jnp.float32:
        return _add_bias(features, kernel, bias)
    with_ones = jnp.pad(features, [(0, 0)] * (features.ndim - 1) + [(0, 1)], constant_values=1)
    return pointwise_conv(with_ones, jnp.vstack([kernel, bias]))


biased_pointwise_conv = Kernel(_add_bias, cpu=_bias_as_a_row, portable=True)
