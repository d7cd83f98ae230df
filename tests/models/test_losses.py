import math
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.efficientdet.anchors import Anchors
from diabolo_jax.models.efficientdet.detector import DenseOutputs
from diabolo_jax.models.heads.embedding_losses import pull_loss, push_loss
from diabolo_jax.models.heads.targets import groups, interaction_targets
from diabolo_jax.models.interfaces import DetectorOutputs
from diabolo_jax.ops.padding import FEW
from diabolo_jax.settings import LossSettings, ModelSettings, Settings
from tests.data_pipelines.made_up import BALL, CUT, HOLD, KNIFE, PERSON, SIT, TAXONOMY
from tests.labels import make_labels, stack

ANCHORS = Anchors(128, 128, 3.0)
MODEL = Diabolo(ModelSettings("tiny"), TAXONOMY)
INTERACTION = ("active", "passive", "presence", "pull", "push")
BOXES = [[4, 4, 40, 60], [70, 10, 100, 36], [60, 60, 100, 120], [10, 90, 36, 118]]
HOLDING = [(0, HOLD, 1, -1), (0, SIT, -1, -1)]


class Outputs(NamedTuple):
    class_logits: np.ndarray
    box_offsets: np.ndarray
    interaction_features: np.ndarray


@cache
def compiled(settings):
    def total(outputs, labels):
        detected = DetectorOutputs([np.zeros((1, 16, 16, 1))], DenseOutputs([], *outputs[:2]))
        terms = jax.vmap(MODEL.detector.losses)(detected, labels)
        losses = {name: term.batch_mean() for name, term in terms.items()}
        context = Settings(loss=settings), jax.random.key(0)
        losses |= MODEL.head_losses(None, outputs.interaction_features, 128, labels, *context)
        return sum(losses.values()), losses

    return jax.jit(jax.grad(total, has_aux=True))


def gradients_and_losses(labels, verb_anchors="all", spread=5.0):
    rng, count = np.random.default_rng(0), len(ANCHORS.boxes)
    shapes = (1, count, 3), (1, count, 4), (1, count // 9, 48)
    outputs = Outputs(*(rng.normal(0, spread, shape).astype(np.float32) for shape in shapes))
    gradients, losses = jax.device_get(compiled(LossSettings(verb_anchors))(outputs, stack(labels)))
    return gradients, {name: float(loss) for name, loss in losses.items()}


def test_targets_reduce_the_rows_to_roles():
    rows = [(0, CUT, 1, -1), (0, CUT, -1, 3), (2, HOLD, -1, -1)]
    targets = interaction_targets(make_labels(BOXES, [PERSON, BALL, PERSON, KNIFE], rows), TAXONOMY)
    assert np.argwhere(targets.active).tolist() == [[0, CUT], [2, HOLD]]
    assert np.argwhere(targets.pairs).tolist() == [[1, 0, 1], [2, 0, 3]]
    assert np.argwhere(targets.presence).tolist() == [[0, 1], [0, 2]]
    assert np.argwhere(targets.passive).tolist() == [[1, 1], [3, 2]]


def test_a_group_is_a_connected_component_however_long():
    chain = np.eye(9, k=1, dtype=bool)
    chain[7, 8] = False
    expected = np.zeros((9, 9), bool)
    expected[:8, :8] = expected[8, 8] = True
    np.testing.assert_array_equal(groups(jnp.asarray(chain)), expected)


def test_pull_and_push_worked_out_on_paper():
    """0 holds 1, 2 and 3 stand by, and 4 is a person of whom nothing is known."""
    embeddings = jnp.array([[0.0, 0], [2, 2], [4, 6], [7, 7], [1, 1]])[..., None]
    pairs, index = jnp.zeros((5, 5), bool).at[0, 1].set(True), jnp.arange(5)
    weights = jnp.full((5, 2), 0.5)
    pull = pull_loss(embeddings, groups(pairs), weights, LossSettings())
    push = push_loss(embeddings, groups(pairs), index == 0, weights, index == 4, LossSettings())
    assert pull == pytest.approx((10 + 10 + 1, 23))
    near = [math.exp(-(distance**2) / 8) for distance in (4, 6, 2)]
    assert push == pytest.approx((2 * (10 * near[0] + 10 * near[1] + near[2]), 2 * 21))


@pytest.mark.parametrize(
    "labels",
    [
        pytest.param(lambda: make_labels(), id="no boxes"),
        pytest.param(lambda: make_labels(BOXES, [BALL] * 4), id="no person"),
        pytest.param(
            lambda: make_labels(BOXES, [PERSON, BALL] * 2, labelled=[0]), id="no verb done"
        ),
        pytest.param(
            lambda: make_labels(BOXES, [PERSON, BALL] * 2, HOLDING)._replace(has_verbs=False),
            id="plain",
        ),
    ],
)
@pytest.mark.parametrize("verb_anchors", ["interacting", "all"])
def test_without_interactions_their_loss_is_zero_and_all_is_finite(labels, verb_anchors):
    gradients, losses = gradients_and_losses(labels(), verb_anchors)
    assert all(np.isfinite(each).all() for each in (*gradients, *losses.values()))
    assert [losses[name] for name in INTERACTION] == [0] * 5
    assert not gradients.interaction_features.any()


def test_equal_embeddings_have_a_finite_gradient():
    gradients, losses = gradients_and_losses(
        make_labels(BOXES, [PERSON, BALL] * 2, HOLDING), spread=0
    )
    assert losses["push"] > 0.9
    assert np.isfinite(gradients.interaction_features).all()


def test_padding_and_the_order_of_instances_change_nothing():
    _, losses = gradients_and_losses(make_labels(BOXES, [PERSON, BALL] * 2, HOLDING))
    rows = [(3, HOLD, 2, -1), (3, SIT, -1, -1)]
    _, again = gradients_and_losses(make_labels(BOXES[::-1], [BALL, PERSON] * 2, rows, slots=11))
    assert min(losses.values()) > 0
    assert again == pytest.approx(losses, rel=1e-5)


@pytest.mark.parametrize("first", [0, FEW - 2])
def test_sparing_the_padding_changes_no_loss_or_gradient(first):
    """The instances follow `first` others, and so lie within the few slots or beyond them."""

    def results(slots):
        boxes, rows = [[120, 120, 128, 128]] * first + BOXES, [(first, HOLD, first + 3, -1)]
        labels = make_labels(boxes, [BALL] * first + [PERSON, BALL] * 2, rows, slots=slots)
        return gradients_and_losses(labels)

    (wanted, losses), (found, again) = results(2 * FEW - 1), results(2 * FEW)
    assert min(losses.values()) > 0 and again == pytest.approx(losses, rel=1e-5)
    np.testing.assert_allclose(found.interaction_features, wanted.interaction_features, atol=1e-5)


def test_an_unlabelled_person_gives_no_active_loss_and_stays_out_of_push():
    _, alone = gradients_and_losses(make_labels(BOXES[:2], [PERSON, BALL], HOLDING))
    classes = [PERSON, BALL, PERSON]
    _, unknown = gradients_and_losses(make_labels(BOXES[:3], classes, HOLDING))
    _, idle = gradients_and_losses(make_labels(BOXES[:3], classes, HOLDING, labelled=[0, 2]))
    for name in ("active", "push"):
        assert unknown[name] == pytest.approx(alone[name], rel=1e-5)
        assert idle[name] != pytest.approx(alone[name], rel=1e-5)


def test_bystanders_are_passive_negatives_only_with_all_anchors():
    few, many = (make_labels(BOXES[:n], [PERSON, BALL, BALL][:n], HOLDING) for n in (2, 3))
    passive = {
        anchors: [gradients_and_losses(each, anchors)[1]["passive"] for each in (few, many)]
        for anchors in ("interacting", "all")
    }
    assert passive["interacting"][0] == pytest.approx(passive["interacting"][1])
    assert passive["all"][0] < passive["all"][1]


def test_a_class_that_the_dataset_does_not_label_is_never_taught_as_background():
    labels = make_labels(BOXES, [PERSON, BALL] * 2)._replace(
        known_classes=np.array([1, 1, 0], bool)
    )
    gradients, _ = gradients_and_losses(labels)
    assert gradients.class_logits.any(axis=(0, 1)).tolist() == [True, True, False]


def test_where_only_pairs_are_boxed_nothing_is_taught_as_background():
    labels = make_labels(BOXES[:2], [PERSON, BALL], HOLDING)
    gradients, _ = gradients_and_losses(labels._replace(known_classes=np.zeros(3, bool)))
    lowered, raised = gradients.class_logits[0] > 0, gradients.class_logits[0] < 0
    assert not lowered.any() and set(np.nonzero(raised)[1]) == {PERSON, BALL}
