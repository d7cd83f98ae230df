"""Cuts a vector of packed weights into its tensors."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from diabolo_jax.ops.dispatch import Kernel


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _apart(vector: Array, sizes: tuple[int, ...]) -> list[Array]:
    """XLA compiles equal kernels only once, but a constant offset fused into each makes all differ.

    So the tensors are copied out, at offsets that it cannot see. That saves a third of compiling.
    """

    def unfused(function: Callable[[], list]) -> list[Array]:
        # On a CPU a barrier is gone before XLA fuses. A choice is not, even between equals.
        return lax.cond(vector[0] > 0, function, function)

    starts = unfused(lambda: list(np.cumsum([0, *sizes[:-1]], dtype=np.int32)))
    cut = partial(lax.dynamic_slice_in_dim, vector, allow_negative_indices=False)
    return unfused(lambda: list(map(cut, starts, sizes)))


_apart.defvjp(
    lambda vector, sizes: (_apart(vector, sizes), None),
    lambda _sizes, _saved, gradients: (jnp.concatenate(gradients),),
)
split = Kernel(lax.split, cpu=_apart, portable=True)
