import dataclasses
import math
from functools import cache, partial

import jax
import numpy as np
import optax
import pytest

from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Protocol
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.heads.simulation import EXACT_SHARE, simulate
from diabolo_jax.models.heads.triplets import top_triplets
from diabolo_jax.models.interfaces import Features
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import LossSettings, ModelSettings, PredictSettings, Settings
from diabolo_jax.structures import Detections
from tests.data_pipelines.made_up import BALL, CUT, HOLD, KNIFE, PERSON, SIT, TAXONOMY
from tests.labels import make_labels, plain_iou, stack

BOXES = [[4, 4, 40, 60], [70, 10, 100, 36], [60, 60, 100, 120], [10, 90, 36, 118]]
CLASSES = [PERSON, BALL, PERSON, KNIFE]
ROWS = [(0, HOLD, 1, NONE), (0, SIT, NONE, NONE), (2, CUT, NONE, 3)]
EACH_VERB = np.eye(len(TAXONOMY.verbs), dtype=np.float32)

rng = np.random.default_rng(0)
ENCODED = [rng.standard_normal((1, n, n, c), np.float32) for n, c in ((16, 32), (8, 48), (4, 64))]


@cache
def compiled(several):
    taxonomy = dataclasses.replace(TAXONOMY, protocol=Protocol(several))
    model = Diabolo(ModelSettings("tiny", "learned", dropout=0.0), taxonomy)

    def total(weights, labels, seed, appearance):
        settings, key = Settings(loss=LossSettings(appearance=appearance)), jax.random.key(seed)
        losses = with_weights(model, weights).head_losses(None, ENCODED, 128, labels, settings, key)
        return losses["layout"] + losses["appearance"]

    weights = {k: v for k, v in weights_of(model).items() if k.startswith("head/")}
    return model, weights, jax.jit(jax.value_and_grad(total))


def loss_and_gradients(labels, appearance=1.0):
    _, weights, learn = compiled(False)
    return jax.device_get(learn(weights, stack(labels), 0, appearance))


@pytest.mark.parametrize("several", [False, True])
def test_it_learns_a_scene_by_heart(several):
    rows = [*ROWS, (0, HOLD, 3, NONE)] if several else ROWS
    model, weights, learn = compiled(several)
    labels, adam = make_labels(BOXES, CLASSES, rows), optax.adam(3e-3)

    @jax.jit
    def update(gradients, moments, weights):
        changes, moments = adam.update(gradients, moments)
        return optax.apply_updates(weights, changes), moments

    @jax.jit
    def read(weights, instances):
        features = Features(model.features, [maps[0] for maps in ENCODED], 128)
        scores = with_weights(model, weights).head(instances, features, PredictSettings())
        return top_triplets(instances, scores, model.taxonomy, 3)

    moments = jax.jit(adam.init)(weights)
    for step in range(150):
        weights, moments = update(learn(weights, stack(labels), step, 1.0)[1], moments, weights)
    found = jax.device_get(
        read(weights, Detections(labels.boxes[:4], labels.classes[:4], np.ones(4)))
    )
    assert set(map(tuple, np.argwhere(found.agent_scores > 0.5))) == {row[:2] for row in rows}
    assert {
        (subject, role, found.targets[subject, role, rank])
        for subject, role, rank in np.argwhere(found.scores > 0.5)
    } == {
        (row[0], index, row[2 + role.slot])
        for row in rows
        for index, role in enumerate(TAXONOMY.roles)
        if role.verb == row[1]
    }


def test_the_spatial_branch_learns_the_same_with_and_without_pixels():
    labels = make_labels(BOXES, CLASSES, ROWS)
    (_, seeing), (_, blind) = loss_and_gradients(labels), loss_and_gradients(labels, 0.0)
    for name, gradient in seeing.items():
        assert gradient.any()
        if name.startswith("head/spatial/"):
            np.testing.assert_array_equal(gradient, blind[name])


@pytest.mark.parametrize("count", [0, 4])
def test_a_photo_without_boxes_or_interactions_teaches_nothing(count):
    loss, gradients = loss_and_gradients(make_labels(BOXES[:count], CLASSES[:count]))
    assert loss == 0
    assert not any(gradient.any() for gradient in gradients.values())


def test_a_person_without_verb_labels_is_not_taught_to_do_nothing():
    known, unknown = (
        loss_and_gradients(make_labels(BOXES, CLASSES, ROWS[:2], labelled=people))[0]
        for people in ([0, 2], [0])
    )
    nobody = make_labels(BOXES, CLASSES, ROWS[:2])._replace(labelled=np.zeros(6, bool))
    assert math.isfinite(known) and known != unknown > 0
    assert loss_and_gradients(nobody)[0] == 0


def test_each_verb_counts_by_its_weight():
    labels = make_labels(BOXES, CLASSES, ROWS)
    alone = [loss_and_gradients(labels._replace(verb_weights=row))[0] for row in EACH_VERB]
    weights = np.arange(1, len(alone) + 1, dtype=np.float32)
    together, _ = loss_and_gradients(labels._replace(verb_weights=weights))
    assert min(alone) > 0 and together == pytest.approx(weights @ alone, rel=1e-4)


def test_its_own_boxes_are_suppressed_and_clipped_as_in_prediction(monkeypatch):
    monkeypatch.setattr(Diabolo, "head_losses", lambda _, own, *rest: {"boxes": own.boxes[0]})
    labels = stack(make_labels(BOXES, CLASSES, slots=40)._replace(extent=np.float32([128, 40])))
    model, images = compiled(False)[0], rng.integers(0, 256, (1, 128, 128, 3), np.uint8)

    @jax.jit
    def own_boxes(labels):
        every = (Settings(predict=PredictSettings(nms_iou=each)) for each in (0.01, 1.0))
        return [
            with_weights(model, {}).losses(images, labels, x, "float32", jax.random.key(0))["boxes"]
            for x in every
        ]

    strict, lax = own_boxes(labels)
    assert strict[:, 3].max() == lax[:, 3].max() == 40
    assert (strict != lax).any()


def test_simulated_detections_err_in_every_way_and_more_at_low_scores():
    labels = make_labels(BOXES, CLASSES, ROWS, slots=12)
    keys = jax.random.split(jax.random.key(0), 2000)
    boxes, classes, scores = jax.device_get(
        jax.jit(jax.vmap(partial(simulate, labels, TAXONOMY, 128)))(keys)
    )
    assert (boxes[..., 2:] >= boxes[..., :2]).all() and (scores >= 0).all() and scores.max() == 1
    exact = (scores == (np.arange(12) < 4)).all(1)
    assert exact.mean() == pytest.approx(EXACT_SHARE, abs=0.04)
    assert (classes[exact, :4] == CLASSES).all()

    boxes, classes, scores = boxes[~exact], classes[~exact], scores[~exact]
    assert 0.02 < (scores[:, :4] == 0).mean() < 0.2
    assert (scores[:, 4:] > 0).sum(1).mean() == pytest.approx(4, abs=0.3)
    right = (plain_iou(boxes[:, :4], np.array(BOXES)) >= 0.5) & (classes[:, :4] == CLASSES)
    sure, doubtful = scores[:, :4] > 0.9, (scores[:, :4] > 0) & (scores[:, :4] < 0.7)
    assert (~right[doubtful]).mean() > 3 * (~right[sure]).mean()
