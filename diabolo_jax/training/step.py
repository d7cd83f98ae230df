"""The training state, and the pure function that advances it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Int

from data_pipelines.batch import Batch
from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings
from diabolo_jax.devices import (
    by_image,
    compiler_options,
    compute_dtype,
    matmul_precision,
    replicated,
)
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.remat import switch_on_remat
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training.losses import Scalar, batch_losses
from diabolo_jax.training.optimiser import learning_rate, optimiser
from diabolo_jax.training.packing import Packing, Vectors, kind_of, part_of
from diabolo_jax.training.parts import mean_over_parts

AVERAGE_DECAY = 0.9998

Metrics = dict[str, Scalar]


class State(NamedTuple):
    step: Int[Array, ""]
    parameters: Vectors
    """Those that are being trained."""
    optimiser: optax.OptState
    average: Vectors
    """The model to evaluate: every parameter and batch-norm statistic, averaged over steps."""
    skipped: Int[Array, ""]
    """How many steps in a row have had a loss or a gradient that is not finite."""


class Forward(NamedTuple):
    """What a forward pass measures."""

    loss: Scalar
    losses: Metrics
    statistics: Vectors


def check_batch(settings: Settings, mesh: Mesh) -> None:
    """Every part needs an interaction image, and as many images on each device."""
    data, parts = settings.data, settings.train.accumulate
    images, unit = data.batch_interactions + data.batch_coco, mesh.size * parts
    if 0 < data.batch_interactions < parts:
        raise UserError(
            f"train.accumulate={parts} would leave some parts of a batch without interactions. "
            f"Make it at most data.batch_interactions, which is {data.batch_interactions}."
        )
    if images % unit:
        below = images // unit * unit
        sizes = " or ".join(str(size) for size in (below, below + unit) if size)
        choices = ", ".join(map(str, possible_parts(data, mesh)))
        raise UserError(
            f"A batch of {images} images does not divide among {mesh.size} device(s)"
            + (f" in {parts} parts (train.accumulate). " if parts > 1 else ". ")
            + f"Make data.batch_interactions + data.batch_coco add up to {sizes}"
            + (f", or make train.accumulate one of {choices}." if choices else ".")
        )


def possible_parts(data: DataSettings, mesh: Mesh) -> list[int]:
    """The values of `train.accumulate` that suit this batch and these devices, rising."""
    images, most = data.batch_interactions + data.batch_coco, data.batch_interactions
    return [n for n in range(1, (most or images) + 1) if images % (n * mesh.size) == 0]


def initial_state(model: Diabolo, settings: Settings, mesh: Mesh) -> State:
    @partial(jax.jit, out_shardings=replicated(mesh))
    def build(vectors: Vectors) -> State:
        parameters = {
            group: vector
            for group, vector in vectors.items()
            if kind_of(group) != "statistics"
            and (part_of(group) == "interaction" or not settings.train.freeze)
        }
        zero = jnp.zeros((), jnp.int32)
        return State(zero, parameters, optimiser(settings.train).init(parameters), vectors, zero)

    return build(Packing.of(model).pack(weights_of(model), np))


def jit_step(model: Diabolo, settings: Settings, mesh: Mesh) -> jax.stages.Wrapped:
    """The step, jitted over the mesh. It consumes the state that it is given."""
    return jax.jit(
        partial(train_step, model, settings, compute_dtype(settings.train.precision, mesh)),
        in_shardings=(replicated(mesh), by_image(mesh)),
        out_shardings=replicated(mesh),
        donate_argnums=0,
        compiler_options=compiler_options(mesh),
    )


def train_step(
    model: Diabolo, settings: Settings, dtype: DTypeLike, state: State, batch: Batch
) -> tuple[State, Metrics]:
    key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
    learn = partial(_learn, model, settings, dtype, state)
    gradients, (loss, losses, statistics) = mean_over_parts(
        learn, batch, key, settings.train.accumulate, state.parameters
    )
    # The barrier keeps XLA from computing the gradients again inside each of their uses.
    gradients, statistics = jax.lax.optimization_barrier((gradients, statistics))
    norm = optax.tree.norm(gradients)
    finite = jnp.isfinite(loss + norm + optax.tree.sum(statistics))
    updated = optax.tree.where(finite, _update(state, gradients, statistics, settings), state)
    metrics = {
        "loss": loss,
        **{f"loss/{name}": value for name, value in losses.items()},
        "gradient_norm": norm,
        "learning_rate": learning_rate(settings.train)(state.step),
    }
    skipped = jnp.where(finite, 0, state.skipped + 1)
    return updated._replace(step=state.step + 1, skipped=skipped), metrics


def _learn(
    model: Diabolo, settings: Settings, dtype: DTypeLike, state: State, batch: Batch, key: Array
) -> tuple[Vectors, Forward]:
    """The gradients on a batch, or on one part of it."""
    packing = Packing.of(model)

    def objective(parameters: Vectors) -> tuple[Scalar, Forward]:
        network = with_weights(model, packing.unpack(state.average | parameters))
        if settings.train.remat:
            switch_on_remat(network)
        outputs = network(batch.images, dtype, train=True, frozen=settings.train.freeze, key=key)
        anchors = network.anchors(batch.images)
        losses = batch_losses(network, outputs, anchors, batch.labels, settings, key)
        statistics = packing.pack(weights_of(network, nnx.BatchStat))
        loss = sum(losses.values(), jnp.zeros(()))
        return loss, Forward(loss, losses, statistics)

    with matmul_precision(dtype):
        return jax.grad(objective, has_aux=True)(state.parameters)


def _update(state: State, gradients: Vectors, statistics: Vectors, settings: Settings) -> State:
    updates, moments = optimiser(settings.train).update(
        gradients, state.optimiser, state.parameters
    )
    parameters = optax.apply_updates(state.parameters, updates)
    # The average spans about the last tenth of the run so far, so it never lags far behind.
    # Statistics share it, and so always belong to the same steps as the weights.
    rate = jnp.maximum(1 - AVERAGE_DECAY, 9 / (state.step + 9))
    latest = state.average | parameters | statistics
    average = jax.tree.map(lambda old, new: old + rate * (new - old), state.average, latest)
    return state._replace(parameters=parameters, optimiser=moments, average=average)
