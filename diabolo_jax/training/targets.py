"""One image's interactions, as what the interaction branch should say about each instance."""

import math
from typing import NamedTuple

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
    instances = jnp.arange(count)
    # NONE equals no instance, so padding and absent targets fall out of these products.
    subjects = (rows[:, SUBJECT, None] == instances).astype(jnp.float32)
    verbs = rows[:, VERB, None] == np.arange(len(taxonomy.verbs))
    columns = np.array([TARGET + role.slot for role in taxonomy.roles], np.int32)
    filled = jnp.where(verbs[:, taxonomy.role_verbs], rows[:, columns], NONE)
    pairs = jnp.einsum(
        "ms,mrt->rst", subjects, (filled[..., None] == instances).astype(jnp.float32)
    )
    return Targets(subjects.T @ verbs > 0, pairs > 0)


def groups(pairs: Bool[Array, "instances instances"]) -> Bool[Array, "instances instances"]:
    """Whether two instances lie in one connected component of a role's pairs."""
    linked = (pairs | pairs.T | jnp.eye(len(pairs), dtype=bool)).astype(jnp.float32)
    for _ in range(math.ceil(math.log2(len(pairs)))):
        linked = jnp.minimum(linked @ linked, 1)
    return linked > 0
