"""Spares a CPU the work on padding, in code that is written for one image."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
from jax import Array
from jaxtyping import Bool

from diabolo_jax.devices import traced_platform

FEW = 24
"""Slots. Most batches have no image with more instances."""

Result = TypeVar("Result")


def on_used_slots(function: Callable[[int], Result], used: Bool[Array, " slots"]) -> Result:
    """Calls it with a number of leading slots that holds all the used ones, of every image.

    A GPU always takes them all, as it would wait for its host to choose.
    """
    slots = len(used)
    if slots < 2 * FEW or traced_platform() != "cpu":
        return function(slots)
    # Without remat, each branch would fill with zeros what the other keeps for the gradient.
    branches = (jax.checkpoint(partial(function, count)) for count in (slots, FEW))
    return jax.lax.cond(_in_any_image(used[FEW:].any()), *branches)


@jax.custom_batching.custom_vmap
def _in_any_image(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """The same for the whole batch, or `vmap` would take both branches."""
    return flag


_in_any_image.def_vmap(lambda _size, _batched, flags: (_in_any_image(flags.any()), False))
