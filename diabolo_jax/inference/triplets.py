"""From one image's instances and readings to scored triplets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.batch import Array
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.detection.nms import Instances
from diabolo_jax.models.interaction import Readings, squared_distances

Choices = Float[Array, "roles subjects candidates"]
"""Log scores. The candidates are the instances and, last, no target at all."""


class Triplets(NamedTuple):
    """Every instance as a subject. A score of 0 is no prediction."""

    agent_scores: Float[Array, "instances verbs"]
    targets: Int[Array, "instances roles best"]
    """An instance, or NONE for no target."""
    scores: Float[Array, "instances roles best"]


def read_triplets(
    instances: Instances, readings: Readings, taxonomy: Taxonomy, max_targets: int
) -> Triplets:
    people = jnp.asarray(taxonomy.is_subject)[instances.classes]
    detected = jnp.log(instances.scores)
    agent = jnp.where(people, detected, -jnp.inf)[:, None] + jax.nn.log_sigmoid(readings.active)
    choices = _geometric_means(agent[:, taxonomy.role_verbs].T, detected, readings)
    choices = jnp.where(_allowed(people, taxonomy), choices, -jnp.inf)
    choices = _keep_exclusive(choices, readings.active, taxonomy)

    count = min(max_targets, len(people) + 1) if taxonomy.protocol.several_targets else 1
    scores, targets = jax.lax.top_k(choices, count)
    targets = jnp.where(targets == len(people), NONE, targets)
    return Triplets(jnp.exp(agent), targets.swapaxes(0, 1), jnp.exp(scores).swapaxes(0, 1))


def _geometric_means(
    agent: Float[Array, "roles subjects"], detected: Float[Array, " instances"], readings: Readings
) -> Choices:
    """Six factors make a triplet and three a verb without a target; roots put them on a par."""
    as_subject = agent + jax.nn.log_sigmoid(readings.presence).T
    as_target = detected + jax.nn.log_sigmoid(readings.passive).T
    distances = jnp.sqrt(jax.vmap(squared_distances, -1)(readings.embeddings))
    paired = (as_subject[:, :, None] + as_target[:, None] - distances) / 6
    alone = (agent + jax.nn.log_sigmoid(-readings.presence).T) / 3
    return jnp.concatenate([paired, alone[..., None]], -1)


def _allowed(
    people: Bool[Array, " instances"], taxonomy: Taxonomy
) -> Bool[Array, "roles subjects candidates"]:
    takes_people = np.array([role.targets != "object" for role in taxonomy.roles], bool)
    takes_objects = np.array([role.targets != "person" for role in taxonomy.roles], bool)
    suits = jnp.where(people, takes_people[:, None], takes_objects[:, None])
    suits = jnp.pad(suits, ((0, 0), (0, 1)), constant_values=True)
    return suits[:, None] & ~np.eye(len(people), len(people) + 1, dtype=bool)


def _keep_exclusive(
    choices: Choices, active: Float[Array, "subjects verbs"], taxonomy: Taxonomy
) -> Choices:
    """In each exclusive category keep the likeliest verb, and give them all one target."""
    categories = [verb.category for verb in taxonomy.verbs]
    exclusive = np.array([category.exclusive for category in categories])
    if not exclusive.any():
        return choices
    likeliest = jnp.zeros(active.shape, bool)
    for category in dict.fromkeys(category for category in categories if category.exclusive):
        members = np.array([other == category for other in categories])
        winner = jnp.where(members, active, -jnp.inf).argmax(1)
        likeliest |= winner[:, None] == np.arange(len(categories))

    verbs = taxonomy.role_verbs
    is_target = np.array([role.slot == 0 for role in taxonomy.roles], bool)
    kept = (likeliest | ~exclusive)[:, verbs].T[..., None]
    sharing = (exclusive[verbs] & is_target)[:, None, None]
    shared = jnp.where(kept & sharing, choices, 0).sum(0).argmax(-1)
    on_shared = shared[:, None] == np.arange(choices.shape[-1])
    return jnp.where(kept & (on_shared | ~sharing), choices, -jnp.inf)
