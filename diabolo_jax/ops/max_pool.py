"""3 x 3 max-pooling with stride 2, of maps whose sides are even."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from diabolo_jax.ops.dispatch import Kernel, Maps
from diabolo_jax.ops.phases import overlapping_windows

TAPS = np.arange(1, 10, dtype=np.uint8).reshape(3, 3, 1)


def _window(maps: Maps) -> Maps:
    return jax.lax.reduce_window(maps, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def _by_axis(maps: Maps) -> Maps:
    """`reduce_window` has a slow gradient."""
    for axis in (1, 2):
        pairs = maps.reshape(*maps.shape[:axis], -1, 2, *maps.shape[axis + 1 :])
        even, odd = jnp.unstack(pairs, axis=axis + 1)
        shift = [(-1, 1, 0) if each == axis else (0, 0, 0) for each in range(maps.ndim)]
        next_even = jax.lax.pad(even, jnp.array(-jnp.inf, maps.dtype), shift)
        maps = jnp.maximum(jnp.maximum(even, odd), next_even)
    return maps


def _with_winners(maps: Maps) -> tuple[Maps, Int[Array, "batch height width channels"]]:
    """And the number of the first tap in each window that holds its maximum."""
    _, height, width, _ = maps.shape
    padded = jnp.pad(maps, ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=-jnp.inf)
    taps = [padded[:, y : y + height : 2, x : x + width : 2] for y, x in np.ndindex(3, 3)]
    largest, winners = taps[0], jnp.asarray(TAPS.flat[0])
    for number, tap in zip(TAPS.flat[1:], taps[1:], strict=True):
        largest, winners = jnp.maximum(largest, tap), jnp.where(tap > largest, number, winners)
    return jax.lax.optimization_barrier((largest, winners))


def _to_winners(winners: Array, gradient: Maps) -> tuple[Maps]:
    """XLA's own gradient finds them again, and scatters with atomic additions."""
    batch, height, width, channels = gradient.shape
    windows = overlapping_windows(jnp.asarray(TAPS), 2, winners, gradient)
    total = reduce(jnp.add, (jnp.where(tap == won, each, 0) for tap, won, each in windows))
    return (total.reshape(batch, 2 * height, 2 * width, channels),)


_gathering = jax.custom_vjp(_window)
_gathering.defvjp(_with_winners, _to_winners)
max_pool = Kernel(_window, cpu=_by_axis, gpu=_gathering, portable=True)
