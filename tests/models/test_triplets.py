import itertools
import math
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.taxonomy import Category, Protocol, Taxonomy, Verb
from diabolo_jax.models.heads.embedding import BranchOutputs, triplet_scores
from diabolo_jax.models.heads.triplets import top_triplets
from diabolo_jax.models.interfaces import Scores
from diabolo_jax.structures import Detections

POSTURE, MOTION = Category("posture", exclusive=True), Category("motion", exclusive=True)
VERBS = (
    Verb("hold", Category("object", "object"), ("obj",)),
    Verb("treat", Category("social", "person"), ("obj", "instr")),
    Verb("sit", POSTURE, ("obj",)),
    Verb("stand", POSTURE, ("obj",)),
    Verb("still", MOTION, ("obj",)),
    Verb("ride", MOTION, ("obj",)),
)
TAXONOMY = Taxonomy("test", ("thing", "person"), (0, 1), VERBS, protocol=Protocol(True))
PEOPLE, THINGS, PADDING = [0, 1], [2, 3], 4


@jax.jit
def read(instances, outputs):
    return top_triplets(instances, triplet_scores(outputs, instances, TAXONOMY), TAXONOMY, 6)


def example(seed):
    rng = np.random.default_rng(seed)
    instances = Detections(
        np.zeros((5, 4)), np.array([1, 1, 0, 0, 1]), np.array([0.9, 0.8, 0.7, 0.6, 0])
    )
    outputs = BranchOutputs(
        *(rng.normal(size=shape) for shape in [(5, 6), (5, 7), (5, 7), (5, 3, 7)])
    )
    triplets = jax.device_get(read(instances, outputs))
    found = {
        (subject, role, triplets.targets[subject, role, rank]): triplets.scores[subject, role, rank]
        for subject, role, rank in np.argwhere(triplets.scores > 0)
    }
    return instances, outputs, triplets, found


def by_formula(instances, outputs, subject, role, target):
    def chance(logit):
        return 1 / (1 + math.exp(-logit))

    agent = instances.scores[subject] * chance(outputs.active[subject, TAXONOMY.roles[role].verb])
    presence = chance(outputs.presence[subject, role])
    if target == -1:
        return (agent * (1 - presence)) ** (1 / 3)
    distance = math.dist(outputs.embeddings[subject, :, role], outputs.embeddings[target, :, role])
    passive = instances.scores[target] * chance(outputs.passive[target, role])
    return (agent * presence * passive * math.exp(-distance)) ** (1 / 6)


@given(st.integers(0, 10_000))
def test_scores_follow_the_formulas(seed):
    instances, outputs, triplets, found = example(seed)
    for key, score in found.items():
        assert score == pytest.approx(by_formula(instances, outputs, *key), rel=1e-3)
    agent = instances.scores[:, None] * jax.nn.sigmoid(outputs.active)
    np.testing.assert_allclose(triplets.agent_scores[PEOPLE], agent[:2], rtol=1e-4)
    assert not triplets.agent_scores[[*THINGS, PADDING]].any()


def test_a_category_says_what_may_be_a_target_and_nobody_is_their_own():
    found = example(0)[3]
    assert {subject for subject, _, _ in found} == set(PEOPLE)
    for role, allowed in enumerate([THINGS, [1], THINGS]):
        assert {target for s, r, target in found if (s, r) == (0, role)} == {*allowed, -1}


@given(st.integers(0, 10_000))
def test_only_the_likeliest_posture_and_motion_give_triplets_and_share_a_target(seed):
    instances, outputs, _, found = example(seed)
    for subject, other in itertools.permutations(PEOPLE):
        roles = (
            3 + outputs.active[subject, 2:4].argmax(),
            5 + outputs.active[subject, 4:].argmax(),
        )
        target = max(
            [other, *THINGS, -1],
            key=lambda t: math.prod(by_formula(instances, outputs, subject, r, t) for r in roles),
        )
        exclusive = {(role, t) for s, role, t in found if s == subject and role >= 3}
        assert exclusive == {(role, target) for role in roles}


def test_a_taxonomy_with_pairs_gives_all_of_those_and_no_other():
    verbs = tuple(Verb(name, Category("any"), ("obj",)) for name in ("hold", "treat"))
    listed = replace(TAXONOMY, verbs=verbs, pairs=(("hold", "thing"), ("treat", "person")))
    instances = Detections(np.zeros((3, 4)), np.array([1, 1, 0]), np.ones(3))
    everything = Scores(np.zeros((3, 2)), np.zeros((2, 3, 4)))
    found = jax.jit(top_triplets, static_argnums=(2, 3))(instances, everything, listed, 4)
    triplets = {(*at[:2], int(found.targets[*at])) for at in np.argwhere(found.scores).tolist()}
    assert triplets == {(0, 0, 2), (1, 0, 2), (0, 1, 1), (1, 1, 0)}
