"""The losses of the paper's interaction branch: verbs, presence, pull and push."""

import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float

from diabolo_jax.models.interfaces import LossTerm
from diabolo_jax.ops.focal_loss import focal_loss
from diabolo_jax.settings import LossSettings

VERB_GAMMA = 2.0


def verb_loss(
    logits: Float[Array, "instances anchors verbs"],
    truth: Bool[Array, "instances verbs"],
    weights: Float[Array, "instances anchors"],
) -> LossTerm:
    """In either voice. As in detection, the focal loss is divided by the positives."""
    losses = focal_loss(logits, truth[:, None], gamma=VERB_GAMMA)
    return LossTerm((losses.sum(2) * weights).sum(), (truth.sum(1) * weights.sum(1)).sum())


def presence_loss(
    logits: Float[Array, "instances anchors roles"],
    truth: Bool[Array, "instances roles"],
    does: Bool[Array, "instances roles"],
    weights: Float[Array, "instances anchors"],
) -> LossTerm:
    """Whether the role is filled, for the subjects who do its verb."""
    losses = optax.sigmoid_binary_cross_entropy(logits, truth[:, None])
    counted = does[:, None] * weights[..., None]
    return LossTerm((losses * counted).sum(), counted.sum())


def pull_loss(
    embeddings: Float[Array, "instances anchors dim"],
    together: Bool[Array, "instances instances"],
    weights: Float[Array, "instances anchors"],
    settings: LossSettings,
) -> LossTerm:
    """For one role: the squared distance from each anchor's embedding to its group's mean."""
    spread = jnp.square(embeddings - _group_means(embeddings, together, weights)[:, None]).sum(-1)
    pulled = weights * jnp.where(together.sum(1) > 1, settings.interacting_weight, 1)[:, None]
    return LossTerm((spread * pulled).sum(), pulled.sum())


def push_loss(
    embeddings: Float[Array, "instances anchors dim"],
    together: Bool[Array, "instances instances"],
    does: Bool[Array, " instances"],
    weights: Float[Array, "instances anchors"],
    unknown: Bool[Array, " instances"],
    settings: LossSettings,
) -> LossTerm:
    """For one role: how close the means of different groups are.

    `unknown` marks people without verb labels, who may belong with anything.
    """
    size, means = together.sum(1), _group_means(embeddings, together, weights)
    # Each instance stands for its share of its group, so that a pair of groups counts once.
    share = weights.any(1) * (~unknown | (size > 1)) / size
    acting = (together & does).any(1)
    emphasis = jnp.where(acting[:, None] | acting, settings.interacting_weight, 1)
    pushed = ~together * share[:, None] * share * emphasis
    closeness = jnp.exp(-squared_distances(means) / (2 * settings.sigma**2))
    return LossTerm((closeness * pushed).sum(), pushed.sum())


def squared_distances(points: Float[Array, "points dim"]) -> Float[Array, "points points"]:
    """From the Gram matrix, which needs no array of pairwise differences."""
    lengths = jnp.square(points).sum(-1)
    gram = jnp.matmul(points, points.T, precision="highest")
    return jnp.maximum(lengths[:, None] + lengths - 2 * gram, 0)


def _group_means(
    embeddings: Array, together: Array, weights: Array
) -> Float[Array, "instances dim"]:
    own_means = (embeddings * weights[..., None]).sum(1)
    return jnp.matmul(together / together.sum(1)[:, None], own_means, precision="highest")
