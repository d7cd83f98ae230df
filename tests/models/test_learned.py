"""The learned head, with random weights, on random boxes and features."""

import dataclasses
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.datasets.drawn import TAXONOMY, draw_scene
from data_pipelines.media.photos import decode
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Protocol
from diabolo_jax.inference.predictor import Predictor
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.heads import learned
from diabolo_jax.models.heads.triplets import top_triplets
from diabolo_jax.models.interfaces import Features
from diabolo_jax.models.pooling import box_means
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import ModelSettings, PredictSettings
from diabolo_jax.structures import Detections
from tests.checkpoints.kept import FORMATS

SIDE, SLOTS = 128, 8
ONE_TARGET = dataclasses.replace(TAXONOMY, protocol=Protocol())
seeds = st.integers(0, 10_000)


@cache
def compiled(taxonomy, appearance):
    rng = np.random.default_rng(0)
    model = Diabolo(ModelSettings("tiny", "learned"), taxonomy)
    stirred = {
        name: value + 0.05 * rng.standard_normal(value.shape, np.float32)
        for name, value in weights_of(model.head).items()
    }

    @jax.jit
    def score(weights, encoded, instances):
        features, head = Features(model.features, encoded, SIDE), with_weights(model.head, weights)
        scores = head(instances, features, PredictSettings(appearance=appearance))
        return top_triplets(instances, scores, taxonomy, SLOTS + 1)

    return lambda *arguments: jax.device_get(score(stirred, *arguments))


def triplets(features, instances, taxonomy=TAXONOMY, appearance=0.75):
    """Scores by subject and verb, and by subject, role and target."""
    found = compiled(taxonomy, appearance)(features, instances)
    assert np.isfinite(found.agent_scores).all() and np.isfinite(found.scores).all()
    by_target = np.zeros((SLOTS, len(taxonomy.roles), SLOTS + 1))
    np.put_along_axis(by_target, found.targets, found.scores, -1)
    return found.agent_scores, by_target


def example(seed, real=5):
    rng = np.random.default_rng(seed)
    features = [rng.standard_normal((n, n, c), np.float32) for n, c in ((16, 32), (8, 48), (4, 64))]
    corners = rng.uniform(0, 80, (SLOTS, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(4, 48, (SLOTS, 2))], 1)
    classes = np.array([0, 0, *rng.integers(0, 5, SLOTS - 2)])
    scores = rng.uniform(0.2, 1, SLOTS) * (np.arange(SLOTS) < real)
    return features, Detections(boxes, classes, scores)


def assert_alike(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert one.any()
        np.testing.assert_allclose(one, other, rtol=2e-3, atol=1e-7)


@given(seeds)
def test_the_order_of_the_instances_changes_nothing(seed):
    features, instances = example(seed)
    order = np.random.default_rng(seed).permutation(SLOTS)
    agent, scores = triplets(features, instances)
    assert_alike(
        triplets(features, Detections(*(each[order] for each in instances))),
        (agent[order], scores[order][..., [*order, NONE]]),
    )


@given(seeds)
def test_what_the_padding_holds_changes_nothing_and_is_never_a_target(seed):
    features, instances = example(seed)
    blank = Detections(*((each.T * (instances.scores > 0)).T for each in instances))
    agent, scores = triplets(features, instances)
    assert_alike((agent, scores), triplets(features, blank))
    assert not (agent[5:].any() or scores[5:].any() or scores[..., 5:NONE].any())


@given(seeds)
def test_a_mirror_changes_nothing(seed):
    features, instances = example(seed)
    mirrored = instances.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [SIDE, 0, SIDE, 0]
    assert_alike(
        triplets([maps[:, ::-1] for maps in features], instances._replace(boxes=mirrored)),
        triplets(features, instances),
    )


def test_pixels_matter_unless_appearance_is_0():
    (features, instances), others = example(0), example(1)[0]
    assert not np.allclose(triplets(features, instances)[0], triplets(others, instances)[0])
    blind = [triplets(each, instances, ONE_TARGET, appearance=0) for each in (features, others)]
    assert_alike(*blind)


@given(seeds)
def test_a_role_with_one_target_gets_one_that_is_no_likelier_than_its_verb(seed):
    agent, scores = triplets(*example(seed), ONE_TARGET, appearance=0)
    assert ((scores[:2] > 0).sum(-1) == 1).all()
    assert (scores.max(-1) <= agent[:, TAXONOMY.role_verbs]).all()


@pytest.mark.parametrize("real", [0, 1])
def test_an_empty_photo_gives_nothing_and_a_lone_person_no_target(real):
    agent, scores = triplets(*example(0, real))
    assert agent.any() == scores[..., NONE].any() == real
    assert not scores[..., :NONE].any()


def test_a_crowd_hides_no_target():
    predictor, scene = Predictor.load(FORMATS / "1-learned/export"), draw_scene(4003)
    subject, verb, target, _ = next(row for row in scene.interactions if row[2] != NONE)
    role = list(TAXONOMY.role_verbs).index(verb)
    corners = scene.boxes[subject, :2] + np.random.default_rng(0).uniform(0, 20, (60, 2))
    boxes = np.concatenate([scene.boxes, np.c_[corners, corners + np.array([8, 16])]])
    for bystander in set(range(len(TAXONOMY.classes))) - {scene.classes[target]}:
        classes = np.r_[scene.classes, [bystander] * 60]
        given = Detections(boxes[None], classes[None], np.ones((1, len(boxes))))
        pixels = np.asarray(decode(scene.image))[None]
        found = predictor(pixels, np.float32([[SIDE, SIDE]]), given).triplets
        assert target in found.targets[0, subject, role][found.scores[0, subject, role] > 0.5]


def test_subjects_taken_a_few_at_a_time_score_as_when_taken_at_once(monkeypatch):
    at_once = compiled(TAXONOMY, 0.75)(*example(0))
    monkeypatch.setattr(learned, "SUBJECTS_AT_ONCE", 3)
    assert_alike(compiled.__wrapped__(TAXONOMY, 0.75)(*example(0))[::2], at_once[::2])


def test_pooling_is_the_mean_over_the_pixels_of_the_box():
    maps = np.random.default_rng(0).standard_normal((4, 8, 3), np.float32)
    pixels = maps.repeat(16, 0).repeat(8, 1)
    boxes = np.array([[0, 0, 64, 64], [3, 9, 41, 30], [17, 18, 19, 21], [50, 40, 90, 70]])
    expected = [pixels[top:bottom, left:right].mean((0, 1)) for left, top, right, bottom in boxes]
    np.testing.assert_allclose(jax.jit(box_means)(maps, boxes / 64), expected, atol=1e-5)


def test_classes_of_one_coco_supercategory_share_a_vector_and_unknown_ones_have_none():
    names = ("person", "Pizza", "cake", "knife", "widget")
    taxonomy = dataclasses.replace(TAXONOMY, classes=names, class_ids=names)
    spatial = Diabolo(ModelSettings("tiny", "learned"), taxonomy).head.spatial
    _, pizza, cake, knife, widget = spatial.class_vectors() - spatial.classes()
    np.testing.assert_allclose(pizza, cake, atol=1e-6)
    assert abs(pizza - knife).max() > 0.1 and not widget.any()
