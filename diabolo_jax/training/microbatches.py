"""Gradient accumulation: only one microbatch's feature maps are held at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Bool, Int

from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings
from diabolo_jax.checkpoints.packing import Vectors
from diabolo_jax.settings import Settings

Aux = TypeVar("Aux")


def mean_over_microbatches(
    gradient_function: Callable[[Any, Array], tuple[Vectors, Aux]],
    batch: Any,
    key: Array,
    count: int,
    parameters: Vectors,
) -> tuple[Vectors, Aux]:
    """Of the gradients, and of any small arrays beside them. Several need a batch with `labels`."""
    if count == 1:
        return gradient_function(batch, key)
    runs = jax.tree.map(lambda each: each.reshape(-1, count, *each.shape[1:]), batch)

    def accumulate(total: Vectors, turn: tuple[Array, Array]) -> tuple[Vectors, Aux]:
        places, key = turn
        microbatch = jax.tree.map(lambda each: jax.vmap(lambda run, i: run[i])(each, places), runs)
        gradients, aux = gradient_function(microbatch, key)
        return optax.tree.add_scale(total, 1 / count, gradients), aux

    turns = assign_microbatches(runs.labels.has_verbs), jax.random.split(key, count)
    gradients, aux = jax.lax.scan(accumulate, optax.tree.zeros_like(parameters), turns)
    return gradients, jax.tree.map(lambda each: each.mean(0), aux)


def assign_microbatches(
    has_verbs: Bool[Array, "runs microbatches"],
) -> Int[Array, "microbatches runs"]:
    """Which image each microbatch takes from each run of neighbours in the batch.

    A run lies on one device, so no image moves, and the microbatches are the same on any mesh.
    Interaction images go round them in turn, so each has its share to within one.
    """
    counts = has_verbs.sum(1)
    verbs_first = jnp.argsort(~has_verbs, axis=1, stable=True)
    return jax.vmap(jnp.roll)(verbs_first, counts.cumsum() - counts).T


def check_batch(settings: Settings, mesh: Mesh) -> None:
    """Every microbatch needs an interaction image, and as many images on each device."""
    data, count = settings.data, settings.train.accumulate
    images, unit = data.batch_interactions + data.batch_coco, mesh.size * count
    if 0 < data.batch_interactions < count:
        raise UserError(
            f"train.accumulate={count} would leave some microbatches without interactions. "
            f"Make it at most data.batch_interactions, which is {data.batch_interactions}."
        )
    if images % unit:
        below = images // unit * unit
        sizes = " or ".join(str(size) for size in (below, below + unit) if size)
        choices = ", ".join(map(str, possible_microbatches(data, mesh)))
        raise UserError(
            f"A batch of {images} images does not divide among {mesh.size} device(s)"
            + (f" in {count} microbatches (train.accumulate). " if count > 1 else ". ")
            + f"Make data.batch_interactions + data.batch_coco add up to {sizes}"
            + (f", or make train.accumulate one of {choices}." if choices else ".")
        )


def possible_microbatches(data: DataSettings, mesh: Mesh) -> list[int]:
    """The values of `train.accumulate` that suit this batch and these devices, rising."""
    images, most = data.batch_interactions + data.batch_coco, data.batch_interactions
    return [n for n in range(1, (most or images) + 1) if images % (n * mesh.size) == 0]
