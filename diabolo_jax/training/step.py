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
from diabolo_jax.devices import by_image, compiler_options, compute_dtype, replicated
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training.losses import Scalar, batch_losses
from diabolo_jax.training.optimiser import learning_rate, optimiser
from diabolo_jax.training.packing import Packing, Vectors, kind_of, part_of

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
    packing = Packing.of(model)

    def objective(parameters: Vectors) -> tuple[Scalar, tuple[Metrics, Vectors]]:
        network = with_weights(model, packing.unpack(state.average | parameters))
        key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
        outputs = network(batch.images, dtype, train=True, frozen=settings.train.freeze, key=key)
        anchors = network.anchors(batch.images)
        losses = batch_losses(network, outputs, anchors, batch.labels, settings.loss)
        statistics = packing.pack(weights_of(network, nnx.BatchStat))
        return sum(losses.values(), jnp.zeros(())), (losses, statistics)

    (loss, (losses, statistics)), gradients = jax.value_and_grad(objective, has_aux=True)(
        state.parameters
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
