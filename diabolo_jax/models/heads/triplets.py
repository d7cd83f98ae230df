"""From a head's scores for one image to the best triplets that the taxonomy allows."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.interfaces import Scores
from diabolo_jax.ops.top_k import top_k
from diabolo_jax.settings import PredictSettings
from diabolo_jax.structures import Detections, Triplets

Choices = Float[Array, "roles subjects choices"]


def can_act(classes: Int[Array, "..."], taxonomy: Taxonomy) -> Bool[Array, "..."]:
    """A class past the taxonomy's is an object."""
    return jnp.asarray((*taxonomy.is_subject, False)).take(classes, mode="clip")


def top_triplets(
    detections: Detections,
    log_scores: Scores,
    taxonomy: Taxonomy,
    max_targets: int,
    for_phrases: bool = False,
) -> Triplets:
    """A phrase may ask for any class, so `for_phrases` keeps several targets in any taxonomy."""
    people = can_act(detections.classes, taxonomy)
    agent = jnp.where(people[:, None], log_scores.agent, -jnp.inf)
    targets = jnp.append(jnp.arange(len(people)), NONE)
    choices = jnp.where(_allowed(people, targets, taxonomy), log_scores.choices, -jnp.inf)
    if taxonomy.pairs:
        listed = jnp.asarray(taxonomy.pair_mask(taxonomy.pairs)[taxonomy.role_verbs])
        suits = listed[:, detections.classes[targets]] & (targets != NONE)
        choices = jnp.where(suits[:, None], choices, -jnp.inf)
    choices = _keep_exclusive(choices, log_scores.agent, taxonomy)

    count = (
        min(max_targets, len(targets)) if taxonomy.protocol.several_targets or for_phrases else 1
    )
    scores, best = (each.swapaxes(0, 1) for each in top_k(choices, count))
    return Triplets(jnp.exp(agent), targets[best], jnp.exp(scores))


def calibrate(triplets: Triplets, settings: PredictSettings) -> Triplets:
    """Platt scaling, which keeps the order of the scores, and a 0 at 0."""

    def scaled(scores: Array, slope: float, offset: float) -> Array:
        if (slope, offset) == (1, 0):
            return scores
        return jax.nn.sigmoid(slope * logit(jnp.minimum(scores, 1 - 1e-7)) + offset)

    return triplets._replace(
        agent_scores=scaled(triplets.agent_scores, settings.verb_slope, settings.verb_offset),
        scores=scaled(triplets.scores, settings.triplet_slope, settings.triplet_offset),
    )


def _allowed(
    people: Bool[Array, " subjects"], targets: Int[Array, " choices"], taxonomy: Taxonomy
) -> Bool[Array, "roles subjects choices"]:
    takes_people = np.array([role.targets != "object" for role in taxonomy.roles], bool)
    takes_objects = np.array([role.targets != "person" for role in taxonomy.roles], bool)
    suits = jnp.where(people[targets], takes_people[:, None, None], takes_objects[:, None, None])
    itself = targets == np.arange(len(people))[:, None]
    return people[:, None] & (suits | (targets == NONE)) & ~itself


def _keep_exclusive(
    choices: Choices, agent: Float[Array, "subjects verbs"], taxonomy: Taxonomy
) -> Choices:
    """In each exclusive category keep the likeliest verb, and give them all one target."""
    categories = [verb.category for verb in taxonomy.verbs]
    exclusive = np.array([category.exclusive for category in categories])
    if not exclusive.any():
        return choices
    likeliest = jnp.zeros(agent.shape, bool)
    for category in dict.fromkeys(category for category in categories if category.exclusive):
        members = np.array([other == category for other in categories])
        winner = jnp.where(members, agent, -jnp.inf).argmax(1)
        likeliest |= winner[:, None] == np.arange(len(categories))

    verbs = taxonomy.role_verbs
    is_target = np.array([role.slot == 0 for role in taxonomy.roles], bool)
    kept = (likeliest | ~exclusive)[:, verbs].T[..., None]
    sharing = (exclusive[verbs] & is_target)[:, None, None]
    shared = jnp.where(kept & sharing, choices, 0).sum(0).argmax(-1)
    on_shared = shared[:, None] == np.arange(choices.shape[-1])
    return jnp.where(kept & (on_shared | ~sharing), choices, -jnp.inf)
