"""The training state, and the pure function that advances it, for any loss and any batch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Int

from diabolo_jax.checkpoints.packing import Packing, Vectors, kind_of, part_of
from diabolo_jax.devices import (
    batch_sharding,
    compiler_options,
    compute_dtype,
    matmul_precision,
    replicated,
    tracing_for,
)
from diabolo_jax.models.interfaces import Scalar
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training.ema import update_ema
from diabolo_jax.training.microbatches import mean_over_microbatches
from diabolo_jax.training.optimiser import learning_rate, optimiser

Metrics = dict[str, Scalar]
LossFunction = Callable[[Any, Any, Settings, DTypeLike, Array], Metrics]
"""From a model, a batch, the settings, the feature maps' type and a key, to losses that add up."""


class State(NamedTuple):
    step: Int[Array, ""]
    parameters: Vectors
    """Those that are being trained."""
    optimiser: optax.OptState
    ema: Vectors
    """Of those and of their batch-norm statistics."""
    frozen: Vectors
    """The other weights. With the EMA, they make the model to evaluate."""
    skipped: Int[Array, ""]
    """How many steps in a row have had a loss or a gradient that is not finite."""


def losses_on_pixels(model: Any, batch: Any, *context: Any) -> Metrics:
    return model.losses(batch.images, batch.labels, *context)


def initial_state(model: nnx.Module, packing: Packing, settings: Settings) -> State:
    """On the host."""
    vectors = packing.pack(weights_of(model), np)
    is_frozen = {g: settings.train.freeze and part_of(g) != "interaction" for g in vectors}
    frozen = {group: vector for group, vector in vectors.items() if is_frozen[group]}
    ema = {group: vector for group, vector in vectors.items() if not is_frozen[group]}
    parameters = {group: vector for group, vector in ema.items() if kind_of(group) != "statistics"}
    moments, zero = jax.jit(optimiser(settings.train).init)(parameters), jnp.int32(0)
    return jax.tree.map(np.array, State(zero, parameters, moments, ema, frozen, zero))


def jit_step(
    model: nnx.Module,
    packing: Packing,
    settings: Settings,
    mesh: Mesh,
    loss_function: LossFunction = losses_on_pixels,
) -> jax.stages.Wrapped:
    """The step, from a state and a batch, jitted over the mesh. It consumes that state."""
    dtype = compute_dtype(settings.train.precision, mesh)

    def gradients(state: State, batch: Any, key: Array) -> tuple[Vectors, tuple[Metrics, Vectors]]:
        def objective(parameters: Vectors) -> tuple[Scalar, tuple[Metrics, Vectors]]:
            network = with_weights(model, packing.unpack(state.frozen | state.ema | parameters))
            network.set_attributes(remat=settings.train.remat, raise_if_not_found=False)
            losses = loss_function(network, batch, settings, dtype, key)
            statistics = packing.pack(weights_of(network, nnx.BatchStat))
            return sum(losses.values(), jnp.zeros(())), (losses, statistics)

        with matmul_precision(dtype), tracing_for(mesh):
            return jax.grad(objective, has_aux=True)(state.parameters)

    return jax.jit(
        partial(train_step, gradients, settings),
        in_shardings=(replicated(mesh), batch_sharding(mesh)),
        out_shardings=replicated(mesh),
        donate_argnums=0,
        compiler_options=compiler_options(mesh),
    )


def train_step(
    gradient_function: Callable, settings: Settings, state: State, batch: Any
) -> tuple[State, Metrics]:
    key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
    gradients, (losses, statistics) = mean_over_microbatches(
        partial(gradient_function, state), batch, key, settings.train.accumulate, state.parameters
    )
    # The barrier keeps XLA from computing the gradients again inside each of their uses.
    gradients, statistics = jax.lax.optimization_barrier((gradients, statistics))
    updates, moments = optimiser(settings.train).update(
        gradients, state.optimiser, state.parameters
    )
    parameters = optax.apply_updates(state.parameters, updates)
    ema = update_ema(state.ema, parameters | statistics, state.step)

    loss, norm = sum(losses.values()), optax.tree.norm(gradients)
    finite = jnp.isfinite(loss + norm + optax.tree.sum(statistics))
    before = state.parameters, state.optimiser, state.ema
    parameters, moments, ema = optax.tree.where(finite, (parameters, moments, ema), before)
    metrics = {
        "loss": loss,
        **{f"loss/{name}": value for name, value in losses.items()},
        "gradient_norm": norm,
        "learning_rate": learning_rate(settings.train)(state.step),
    }
    skipped = jnp.where(finite, 0, state.skipped + 1)
    return State(state.step + 1, parameters, moments, ema, state.frozen, skipped), metrics
