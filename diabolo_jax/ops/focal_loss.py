"""The focal loss (Lin et al., 2017)."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import Array

from diabolo_jax.ops.dispatch import Kernel

ALPHA = 0.25


def _plain(logits: Array, truth: Array, gamma: float) -> Array:
    return optax.sigmoid_focal_loss(logits, truth, alpha=ALPHA, gamma=gamma)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _one_pass(logits: Array, truth: Array, gamma: float) -> Array:
    wrongness = jnp.where(truth, -logits, logits)
    entropy = jnp.maximum(wrongness, 0) + jnp.log(1 + jnp.exp(-jnp.abs(logits)))
    return jnp.where(truth, ALPHA, 1 - ALPHA) * jnp.exp(gamma * (wrongness - entropy)) * entropy


@_one_pass.defjvp
def _jvp(gamma: float, primals: tuple[Array, Array], tangents: tuple) -> tuple[Array, Array]:
    """The slope shares no step with the loss, so each is one pass over the millions of logits."""
    logits, truth = primals
    error = (1 + jnp.tanh(jnp.where(truth, -logits, logits) / 2)) / 2
    # Where it is exact, a whole power of the root is far cheaper than a general one.
    focus = jnp.sqrt(error) ** round(2 * gamma) if gamma % 0.5 == 0 else error**gamma
    weight = jnp.where(truth, -ALPHA, 1 - ALPHA) * focus
    slope = weight * (error - gamma * (1 - error) * jnp.log(jnp.maximum(1 - error, 1e-30)))
    return _one_pass(logits, truth, gamma), slope * tangents[0]


focal_loss = Kernel(_plain, cpu=_one_pass, gpu=_one_pass, portable=True)
