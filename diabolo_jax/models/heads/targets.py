"""One image's interactions, as what a head should say about each instance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE, SUBJECT, TARGET, VERB
from data_pipelines.taxonomy import Taxonomy


class Targets(NamedTuple):
    active: Bool[Array, "instances verbs"]
    pairs: Bool[Array, "roles subjects instances"]

    @property
    def passive(self) -> Bool[Array, "instances roles"]:
        return self.pairs.any(1).T

    @property
    def presence(self) -> Bool[Array, "instances roles"]:
        return self.pairs.any(2).T


def interaction_targets(labels: Labels, taxonomy: Taxonomy) -> Targets:
    count, rows = len(labels.boxes), labels.interactions
    role_of = np.full((len(taxonomy.verbs), 2), NONE)
    for index, role in enumerate(taxonomy.roles):
        role_of[role.verb, role.slot] = index
    roles = jnp.asarray(role_of)[rows[:, VERB]]
    return Targets(
        _true_at((count, len(taxonomy.verbs)), rows[:, SUBJECT], rows[:, VERB]),
        _true_at(
            (len(taxonomy.roles), count, count), roles, rows[:, SUBJECT, None], rows[:, TARGET:]
        ),
    )


def _true_at(shape: tuple[int, ...], *indices: Array) -> Bool[Array, "..."]:
    """An index of NONE marks nothing, so padding and absent targets fall out."""
    return jnp.zeros(shape, bool).at[indices].set(True, mode="drop", wrap_negative_indices=False)


def groups(pairs: Bool[Array, "instances instances"]) -> Bool[Array, "instances instances"]:
    """Whether two instances lie in one connected component of a role's pairs."""

    def reach_twice_as_far(state: tuple[Array, Array]) -> tuple[Array, Array]:
        linked = state[0].astype(jnp.float32)
        further = linked @ linked > 0
        return further, (further != state[0]).any()

    linked = pairs | pairs.T | jnp.eye(len(pairs), dtype=bool)
    return jax.lax.while_loop(lambda state: state[1], reach_twice_as_far, (linked, pairs.any()))[0]
