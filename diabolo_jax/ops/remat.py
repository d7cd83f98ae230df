"""Rematerialisation: a block keeps only its input, and is run again for the gradient."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import jax
from flax import nnx

from diabolo_jax.ops.dispatch import Kernel

Call = TypeVar("Call", bound=Callable[..., Any])


def rematerialisable(call: Call) -> Call:
    """For the `__call__(maps, train, ...)` of a module whose attribute `remat` is the switch."""

    @wraps(call)
    def switched(block: Any, maps: Any, train: bool, *others: Any) -> Any:
        if not block.remat:
            return call(block, maps, train, *others)
        structure, weights = nnx.split(block)

        def pure(maps: Any, weights: Any, others: tuple) -> tuple[Any, Any]:
            copy = nnx.merge(structure, weights, copy=True)
            return call(copy, maps, train, *others), nnx.state(copy, nnx.BatchStat)

        outputs, statistics = remat(maps, weights, others, pure=pure)
        nnx.update(block, statistics)
        return outputs

    return cast(Call, switched)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _in_order(maps: Any, weights: Any, others: tuple, pure: Callable) -> tuple[Any, Any]:
    """On a CPU, XLA drops the barrier that orders `jax.checkpoint`, which then saves nothing."""
    return pure(maps, weights, others)


def _backward(pure: Callable, saved: tuple, gradients: tuple[Any, Any]) -> tuple:
    (maps, *rest), gradients = jax.lax.optimization_barrier((saved, gradients))
    # A zero that cannot be known before the gradient is. Each image has its own, on its device.
    firsts = [each.reshape(len(each), -1)[:, 0] for each in jax.tree.leaves(gradients[0])]
    zero: Any = 0 * sum(firsts)
    maps = jax.tree.map(lambda each: each + zero[:, None, None, None], maps)
    return jax.vjp(pure, maps, *rest)[1](gradients)


_in_order.defvjp(lambda *inputs: (_in_order(*inputs), inputs[:-1]), _backward)
remat = Kernel(lambda *inputs, pure: jax.checkpoint(pure)(*inputs), cpu=_in_order)
