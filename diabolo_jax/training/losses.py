"""The losses. Each is written for one image, and normalised over the whole batch."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE, SUBJECT
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.detection.anchors import Anchors
from diabolo_jax.detection.boxes import encode
from diabolo_jax.detection.matching import Matches, is_instance, match
from diabolo_jax.models.diabolo import Diabolo, Outputs
from diabolo_jax.models.interaction import Readings, squared_distances
from diabolo_jax.settings import LossSettings
from diabolo_jax.training.targets import groups, interaction_targets

ALPHA = 0.25
CLASS_GAMMA = 1.5
VERB_GAMMA = 2.0
HUBER_DELTA = 0.1
BOX_WEIGHT = 50.0

Scalar = Float[Array, ""]


class Share(NamedTuple):
    """One image's part of a loss: the batch's total is divided by the batch's weight, plus 1."""

    total: Scalar
    weight: Scalar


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
    weight = jnp.where(truth, -ALPHA, 1 - ALPHA) * jnp.sqrt(error) ** round(2 * gamma)
    slope = weight * (error - gamma * (1 - error) * jnp.log(jnp.maximum(1 - error, 1e-30)))
    return focal(logits, truth, gamma), slope * tangents[0]


def class_loss(logits: Float[Array, "anchors classes"], labels: Labels, matches: Matches) -> Share:
    positive = matches.instances != NONE
    classes = jnp.where(positive, labels.classes[matches.instances], NONE)
    losses = focal(logits, classes[:, None] == jnp.arange(logits.shape[1]), CLASS_GAMMA)
    counted = ~matches.ignored[:, None] & labels.known_classes
    return Share(jnp.where(counted, losses, 0).sum(), positive.sum())


def box_loss(
    offsets: Float[Array, "anchors 4"], anchors: Anchors, labels: Labels, matches: Matches
) -> Share:
    positive = matches.instances != NONE
    truth = encode(labels.boxes[matches.instances], jnp.asarray(anchors.boxes))
    losses = optax.huber_loss(offsets, truth, delta=HUBER_DELTA).mean(1)
    return Share(BOX_WEIGHT * jnp.where(positive, losses, 0).sum(), positive.sum())


def verb_loss(
    logits: Float[Array, "instances anchors verbs"],
    truth: Bool[Array, "instances verbs"],
    weights: Float[Array, "instances anchors"],
) -> Share:
    """In either voice. As in detection, the focal loss is divided by the positives."""
    losses = focal(logits, truth[:, None], VERB_GAMMA)
    return Share((losses.sum(2) * weights).sum(), (truth.sum(1) * weights.sum(1)).sum())


def presence_loss(
    logits: Float[Array, "instances anchors roles"],
    truth: Bool[Array, "instances roles"],
    does: Bool[Array, "instances roles"],
    weights: Float[Array, "instances anchors"],
) -> Share:
    """Whether the role is filled, for the subjects who do its verb."""
    losses = optax.sigmoid_binary_cross_entropy(logits, truth[:, None])
    counted = does[:, None] * weights[..., None]
    return Share((losses * counted).sum(), counted.sum())


def pull_push_losses(
    embeddings: Float[Array, "instances anchors dim"],
    pairs: Bool[Array, "instances instances"],
    does: Bool[Array, " instances"],
    weights: Float[Array, "instances anchors"],
    unknown: Bool[Array, " instances"],
    settings: LossSettings,
) -> tuple[Share, Share]:
    """For one role: pull anchors to their group's mean, and push the groups' means apart.

    `unknown` marks people without verb labels, who may belong with anything.
    """
    together = groups(pairs)
    size = together.sum(1)
    own_means = (embeddings * weights[..., None]).sum(1)
    means = jnp.matmul(together / size[:, None], own_means, precision="highest")

    pulled = weights * jnp.where(size > 1, settings.interacting_weight, 1)[:, None]
    spread = jnp.square(embeddings - means[:, None]).sum(-1)

    # Each instance stands for its share of its group, so that a pair of groups counts once.
    share = weights.any(1) * (~unknown | (size > 1)) / size
    acting = (together & does).any(1)
    emphasis = jnp.where(acting[:, None] | acting, settings.interacting_weight, 1)
    pushed = ~together * share[:, None] * share * emphasis
    closeness = jnp.exp(-squared_distances(means) / (2 * settings.sigma**2))
    return (
        Share((spread * pulled).sum(), pulled.sum()),
        Share((closeness * pushed).sum(), pushed.sum()),
    )


def interaction_losses(
    readings: Readings, labels: Labels, matches: Matches, taxonomy: Taxonomy, settings: LossSettings
) -> dict[str, Share]:
    targets = interaction_targets(labels, taxonomy)
    # Where nobody's verbs are known, as after some crops, nothing is known of the objects either.
    informative = labels.has_verbs & labels.labelled.any()
    weights = matches.best.weights * (is_instance(labels) & informative)[:, None]
    verb_weights = weights
    if settings.verb_anchors == "interacting":
        verb_weights *= (targets.active.any(1) | targets.passive.any(1))[:, None]
    does = targets.active[:, taxonomy.role_verbs]
    unknown = jnp.asarray(taxonomy.is_subject)[labels.classes] & ~labels.labelled
    of_role = partial(pull_push_losses, weights=weights, unknown=unknown, settings=settings)
    pull, push = jax.vmap(of_role, (-1, 0, -1))(readings.embeddings, targets.pairs, does)
    return {
        "active": verb_loss(
            readings.active, targets.active, verb_weights * labels.labelled[:, None]
        ),
        "passive": verb_loss(readings.passive, targets.passive, verb_weights),
        "presence": presence_loss(readings.presence, targets.presence, does, weights),
        "pull": pull,
        "push": push,
    }


def batch_losses(
    model: Diabolo, outputs: Outputs, anchors: Anchors, labels: Labels, settings: LossSettings
) -> dict[str, Scalar]:
    """Every loss by name, weighted, so that their sum is the objective."""

    def of_image(outputs: Outputs, labels: Labels) -> dict[str, Share]:
        matches = match(anchors, labels, model.settings.anchors_per_instance)
        shares = {
            "class": class_loss(outputs.class_logits, labels, matches),
            "box": box_loss(outputs.box_offsets, anchors, labels, matches),
        }
        if model.interaction and outputs.interaction_cells is not None:
            readings = model.interaction.at_anchors(outputs.interaction_cells, matches.best.indices)
            shares |= interaction_losses(readings, labels, matches, model.taxonomy, settings)
        return shares

    # Without a single positive to divide by, the negatives alone would swamp the step.
    any_interaction = (labels.interactions[..., SUBJECT] != NONE).any()

    def weight(name: str) -> Scalar | float:
        if name in ("class", "box"):
            return settings.detection
        return getattr(settings, name) * any_interaction

    return {
        name: weight(name) * share.total.sum() / (share.weight.sum() + 1)
        for name, share in jax.vmap(of_image)(outputs, labels).items()
    }
