"""From padded arrays to a result's lists."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.formats.instances import Instance
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Category, Taxonomy, Verb
from diabolo_jax.inference.postprocess import postprocess
from diabolo_jax.inference.result import Result
from diabolo_jax.settings import Thresholds
from diabolo_jax.structures import Detections, PaddedPredictions, Triplets

POSTURE, PLAY = Category("posture", exclusive=True), Category("play")
DOGS = Taxonomy(
    "dogs",
    ("ball", "dog"),
    (0, 1),
    (
        Verb("stand", POSTURE),
        Verb("sit", POSTURE),
        Verb("lie", POSTURE, ("on",)),
        Verb("bark", PLAY),
        Verb("hit", PLAY, ("obj", "instr")),
    ),
    subjects=("dog",),
)
LIE, HIT, HIT_WITH = range(3)
INSTANCES = Detections(
    np.float32([[0, 0, 10, 10], [5, 5, 20, 20], [10, 0, 70, 10], [1, 1, 2, 2], [3, 3, 4, 4]]),
    np.array([0, 1, 0, 0, 0]),
    np.float32([0.1, 0.9, 0.8, 0.7, 0.6]),
)
"""The first is dropped, so that the dog is instance 0 of the result."""


def result_of(triplets, threshold=0.5, instances=INSTANCES):
    found, blank = PaddedPredictions(instances, triplets), Result("a.jpg", 640, 160)
    return postprocess(blank, (64, 32), DOGS, Thresholds.all_at(threshold), None, found)


def rows(agent=(0,) * 5, roles=None):
    triplets = Triplets(np.zeros((5, 5)), np.full((5, 3, 3), NONE), np.zeros((5, 3, 3)))
    triplets.agent_scores[1] = agent
    for role, choices in (roles or {}).items():
        triplets.targets[1, role, : len(choices)] = list(choices)
        triplets.scores[1, role, : len(choices)] = list(choices.values())
    return [tuple(vars(each).values()) for each in result_of(triplets).interactions]


def test_boxes_are_in_the_photos_pixels_and_a_model_may_have_no_verbs():
    result = result_of(None, 0.75)
    assert result.instances == (
        Instance((50, 25, 200, 100), "dog", 0.9),
        Instance((100, 0, 640, 50), "ball", 0.8),
    )
    assert result.interactions == ()


def test_a_verbs_own_threshold_replaces_the_common_one():
    triplets = Triplets(np.zeros((5, 5)), np.full((5, 3, 3), NONE), np.zeros((5, 3, 3)))
    triplets.agent_scores[1] = 0.4, 0, 0, 0.6, 0.6
    triplets.scores[1, HIT, 0] = 0.6
    found, blank = PaddedPredictions(INSTANCES, triplets), Result("a.jpg", 640, 160)
    thresholds = Thresholds(0.5, 0.5, 0.5, by_verb={"stand": 0.3, "hit": 0.7})
    result = postprocess(blank, (64, 32), DOGS, thresholds, None, found)
    assert [each.verb for each in result.interactions] == ["bark", "stand"]


def test_an_exclusive_category_gives_one_verb():
    assert rows([0.6, 0.7, 0, 0.8, 0.9]) == [
        (0, "bark", None, None, 0.8),
        (0, "sit", None, None, 0.7),
    ]
    assert rows([0.6, 0.7, 0.8, 0, 0], {LIE: {NONE: 0.9}}) == [(0, "lie", None, None, 0.9)]


def test_each_target_gets_a_row_with_the_best_instrument():
    roles = {HIT: {2: 0.9, NONE: 0.8, 3: 0.7}, HIT_WITH: {0: 0.9, 4: 0.4, 2: 0.3}}
    assert rows(roles=roles) == [(0, "hit", 1, 3, 0.9), (0, "hit", 2, 3, 0.7)]


def test_an_instrument_may_be_none_or_come_without_a_target():
    assert rows(roles={HIT: {2: 0.9}, HIT_WITH: {NONE: 0.8, 3: 0.7}}) == [(0, "hit", 1, None, 0.9)]
    assert rows(roles={HIT: {2: 0.2}, HIT_WITH: {3: 0.7}}) == [(0, "hit", None, 2, 0.7)]
    assert rows(roles={HIT: {0: 0.9}, HIT_WITH: {NONE: 0.7}}) == []


@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 0.6, 1]))
def test_every_row_is_a_triplet_of_the_model_between_instances_that_passed(seed, threshold):
    rng = np.random.default_rng(seed)
    instances = INSTANCES._replace(scores=rng.permutation([0, 0.2, 0.4, 0.7, 0.9]))
    targets, scores = rng.integers(NONE, 5, (5, 3, 1)), rng.random((5, 3, 1)).round(3)
    result = result_of(Triplets(np.zeros((5, 5)), targets, scores), threshold, instances)
    slots = [instances.scores.tolist().index(each.score) for each in result.instances]
    assert all(
        each.score >= max(threshold, 1e-9) for each in result.instances + result.interactions
    )
    lying = {
        (slots[each.subject], NONE if each.target is None else slots[each.target])
        for each in result.interactions
        if each.verb == "lie"
    }
    passing = [slot for slot in slots if scores[slot, LIE, 0] >= max(threshold, 1e-9)]
    pairs = {(slot, targets[slot, LIE, 0]) for slot in passing}
    assert lying == {pair for pair in pairs if pair[1] in (*slots, NONE)}


def test_a_faint_instance_is_kept_only_as_the_target_of_a_passing_triplet():
    instances = INSTANCES._replace(scores=np.float32([0.1, 0.9, 0.29, 0.29, 0.29]))
    triplets = Triplets(np.zeros((5, 5)), np.full((5, 3, 3), NONE), np.zeros((5, 3, 3)))
    triplets.targets[1, HIT], triplets.scores[1, HIT] = (0, 2, 3), (0.9, 0.8, 0.1)
    found, blank = PaddedPredictions(instances, triplets), Result("a.jpg", 640, 160)
    result = postprocess(blank, (64, 32), DOGS, Thresholds(0.4, target_share=0.5), None, found)
    assert [each.score for each in result.instances] == [0.9, 0.29]
    assert [(each.verb, each.target) for each in result.interactions] == [("hit", 1)]
    assert len(postprocess(blank, (64, 32), DOGS, Thresholds(0.4), None, found).instances) == 1
