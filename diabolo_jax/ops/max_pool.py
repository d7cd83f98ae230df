"""3 x 3 max-pooling with stride 2, of maps whose sides are even."""

import jax
import jax.numpy as jnp

from diabolo_jax.ops.dispatch import Kernel, Maps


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


max_pool = Kernel(_window, cpu=_by_axis, portable=True)
