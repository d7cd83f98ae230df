import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from data_pipelines.batch import Batch
from data_pipelines.errors import UserError
from diabolo_jax.devices import check_batch, data_mesh
from diabolo_jax.inference.predict import predict
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of
from diabolo_jax.settings import ModelSettings, Settings, TrainSettings
from diabolo_jax.training.optimiser import learning_rate, optimiser
from diabolo_jax.training.packing import Packing
from diabolo_jax.training.step import initial_state, jit_step, train_step
from tests.data_pipelines.made_up import BALL, HOLD, PERSON, TAXONOMY
from tests.labels import make_labels, stack

SETTINGS = Settings(model=ModelSettings("tiny"))
MODEL = Diabolo(SETTINGS.model, TAXONOMY)
LABELS = make_labels([[4, 4, 40, 60], [70, 10, 100, 36]], [PERSON, BALL], [(0, HOLD, 1, -1)])
BATCH = Batch(
    np.random.default_rng(0).integers(0, 256, (2, 128, 128, 3), np.uint8), stack(LABELS, LABELS)
)


@pytest.fixture(scope="module")
def frozen():
    settings = dataclasses.replace(SETTINGS, train=TrainSettings(freeze=True, precision="bfloat16"))
    step = jit_step(MODEL, settings, data_mesh())
    return step, lambda: initial_state(MODEL, settings, data_mesh())


def test_packing_loses_nothing():
    packing, weights = Packing.of(MODEL), weights_of(MODEL)
    again = packing.unpack(packing.pack(weights, np), np)
    assert jax.tree.all(jax.tree.map(np.array_equal, again, weights))


def test_a_frozen_detector_keeps_its_weights_and_statistics(frozen):
    step, fresh = frozen
    before, (after, _) = fresh().average, step(fresh(), BATCH)
    changed = {group for group in before if not np.array_equal(before[group], after.average[group])}
    assert changed == {"interaction.kernels", "interaction.others", "interaction.statistics"}


def test_a_step_whose_loss_is_not_finite_changes_nothing(frozen):
    step, fresh = frozen
    broken = BATCH._replace(labels=BATCH.labels._replace(boxes=BATCH.labels.boxes * np.nan))
    state, metrics = step(fresh(), broken)
    assert not np.isfinite(metrics["loss"])
    assert (state.step, state.skipped) == (1, 1)
    assert jax.tree.all(jax.tree.map(np.array_equal, state[1:4], fresh()[1:4]))
    assert step(state, BATCH)[0].skipped == 0


def test_in_bfloat16_losses_statistics_boxes_and_scores_are_float32():
    state = initial_state(MODEL, SETTINGS, data_mesh())
    outputs = jax.eval_shape(lambda images: MODEL(images, jnp.bfloat16), BATCH.images)
    stepped = jax.eval_shape(lambda *a: train_step(MODEL, SETTINGS, jnp.bfloat16, *a), state, BATCH)
    found = jax.eval_shape(
        lambda *arguments: predict(MODEL, SETTINGS.predict, jnp.bfloat16, *arguments),
        *(weights_of(MODEL), BATCH.images, np.ones((2, 2), np.float32)),
    )
    assert outputs.interaction_cells.dtype == jnp.bfloat16
    results = jax.tree.leaves((outputs.class_logits, outputs.box_offsets, stepped, found))
    assert {each.dtype.name for each in results} == {"float32", "int32"}


def test_the_papers_schedule_drops_tenfold_at_step_10_000():
    rates = [learning_rate(TrainSettings())(step) for step in (0, 500, 9_999, 10_000)]
    assert rates == pytest.approx([0.016 / 501, 0.016, 0.016, 0.0016])


def test_only_kernels_decay_and_the_backbone_has_its_own_rate():
    rule = optimiser(
        TrainSettings(learning_rate=1, warmup_steps=0, weight_decay=0.5, backbone_rate_factor=0.1)
    )
    ones = {
        name: jnp.ones(()) for name in ("backbone.kernels", "detector.kernels", "detector.others")
    }
    updates, _ = rule.update(ones, rule.init(ones), ones)
    assert list(updates.values()) == pytest.approx([-0.15, -1.5, -1])


def test_a_batch_that_does_not_divide_is_refused_with_sizes_that_would():
    with pytest.raises(UserError, match=r"12 images .* 8 devices.* 8 or 16"):
        check_batch(12, AbstractMesh((8,), ("data",), (AxisType.Auto,)))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_the_plain_convolutions_in_bfloat16(platform):
    step = jax.jit(lambda *arguments: train_step(MODEL, SETTINGS, jnp.bfloat16, *arguments))
    traced = step.trace(initial_state(MODEL, SETTINGS, data_mesh()), BATCH)
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert re.search(r"stablehlo\.convolution.*feature_group_count = 48.*xbf16>", program)
    assert not re.search(r"stablehlo\.convolution.*xf32>", program)
