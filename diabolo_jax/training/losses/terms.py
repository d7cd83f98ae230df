"""What the losses are made of."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

ALPHA = 0.25

Scalar = Float[Array, ""]


class Share(NamedTuple):
    """One image's part of a loss: the batch's total is divided by the batch's weight, plus 1."""

    total: Scalar
    weight: Scalar

    def mean(self) -> Scalar:
        """Of a batch's shares."""
        return self.total.sum() / (self.weight.sum() + 1)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def focal(logits: Array, truth: Array, gamma: float) -> Array:
    """Cross-entropy, scaled down where the answer is already right."""
    wrongness = jnp.where(truth, -logits, logits)
    entropy = jnp.maximum(wrongness, 0) + jnp.log(1 + jnp.exp(-jnp.abs(logits)))
    return jnp.where(truth, ALPHA, 1 - ALPHA) * jnp.exp(gamma * (wrongness - entropy)) * entropy


@focal.defjvp
def _focal_jvp(gamma: float, primals: tuple[Array, Array], tangents: tuple) -> tuple[Array, Array]:
    """The slope shares no step with the loss, so each is one pass over the millions of logits."""
    logits, truth = primals
    error = (1 + jnp.tanh(jnp.where(truth, -logits, logits) / 2)) / 2
    # Where it is exact, a whole power of the root is far cheaper than a general one.
    focus = jnp.sqrt(error) ** round(2 * gamma) if gamma % 0.5 == 0 else error**gamma
    weight = jnp.where(truth, -ALPHA, 1 - ALPHA) * focus
    slope = weight * (error - gamma * (1 - error) * jnp.log(jnp.maximum(1 - error, 1e-30)))
    return focal(logits, truth, gamma), slope * tangents[0]
