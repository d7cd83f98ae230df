import dataclasses
import re
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AbstractMesh, AxisType

from data_pipelines.batch import Batch
from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.config import read_settings
from diabolo_jax.devices import data_mesh
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.ops import remat
from diabolo_jax.settings import ModelSettings, Settings, TrainSettings
from diabolo_jax.training.memory import blank_model, trace_step
from diabolo_jax.training.microbatches import check_batch
from diabolo_jax.training.optimiser import MAX_GRADIENT_NORM, learning_rate, optimiser
from diabolo_jax.training.step import initial_state, jit_step
from tests.data_pipelines.made_up import BALL, HOLD, PERSON, TAXONOMY
from tests.labels import make_labels, stack

SETTINGS = Settings(model=ModelSettings("tiny"))
MODEL = Diabolo(SETTINGS.model, TAXONOMY)
PACKING = Packing.of(MODEL)
LABELS = make_labels([[4, 4, 40, 60], [70, 10, 100, 36]], [PERSON, BALL], [(0, HOLD, 1, -1)])
BATCH = Batch(
    np.random.default_rng(0).integers(0, 256, (2, 128, 128, 3), np.uint8), stack(LABELS, LABELS)
)


@pytest.fixture(scope="module")
def frozen():
    settings = dataclasses.replace(SETTINGS, train=TrainSettings(freeze=True, precision="bfloat16"))
    step = jit_step(MODEL, PACKING, settings, data_mesh())
    return step, lambda: initial_state(MODEL, PACKING, settings)


def test_packing_loses_nothing():
    packing, weights = Packing.of(MODEL), weights_of(MODEL)
    again = packing.unpack(packing.pack(weights, np), np)
    assert jax.tree.all(jax.tree.map(np.array_equal, again, weights))


def test_a_frozen_detector_keeps_its_weights_and_statistics(frozen):
    step, fresh = frozen
    before, (after, _) = fresh(), step(fresh(), BATCH)
    assert jax.tree.all(jax.tree.map(np.array_equal, before.frozen, after.frozen))
    assert after.ema.keys() == {
        "interaction.kernels",
        "interaction.others",
        "interaction.statistics",
    }
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, before.ema, after.ema)))


@pytest.mark.slow
def test_the_whole_network_has_nearly_the_same_gradients_in_bfloat16():
    def gradients(precision):
        settings = dataclasses.replace(SETTINGS, train=TrainSettings(precision=precision))
        step = jit_step(MODEL, PACKING, settings, data_mesh())
        state, _ = step(initial_state(MODEL, PACKING, settings), BATCH)
        return optax.tree.get(state.optimiser, "trace")

    exact, rounded = gradients("float32"), gradients("bfloat16")
    assert len(exact) == 6
    for group, gradient in exact.items():
        assert optax.cosine_similarity(gradient, rounded[group]) > 0.9, group


def test_a_step_whose_loss_is_not_finite_changes_nothing(frozen):
    step, fresh = frozen
    broken = BATCH._replace(labels=BATCH.labels._replace(boxes=BATCH.labels.boxes * np.nan))
    state, metrics = step(fresh(), broken)
    assert not np.isfinite(metrics["loss"])
    assert (state.step, state.skipped) == (1, 1)
    assert jax.tree.all(jax.tree.map(np.array_equal, state[1:5], fresh()[1:5]))
    assert step(state, BATCH)[0].skipped == 0


@pytest.mark.slow
def test_a_batch_in_parts_with_remat_gives_the_mean_of_steps_on_each_part(frozen):
    step, fresh = frozen
    train = TrainSettings(freeze=True, precision="bfloat16", accumulate=2, remat=True)
    in_parts = jit_step(MODEL, PACKING, dataclasses.replace(SETTINGS, train=train), data_mesh())
    other = make_labels([[30, 30, 90, 120], [5, 5, 40, 40]], [PERSON, BALL], [(0, HOLD, 1, -1)])
    second = Batch(BATCH.images // 3, stack(other, LABELS))
    both = jax.tree.map(lambda a, b: np.stack([a[0], b[0], a[1], b[1]]), BATCH, second)

    def measured(state, metrics):
        clipped = optax.tree.get(state.optimiser, "trace")["interaction.others"]
        gradient = clipped * max(1, metrics["gradient_norm"] / MAX_GRADIENT_NORM)
        return metrics["loss"], gradient, state.ema["interaction.statistics"]

    alone = [measured(*step(fresh(), batch)) for batch in (BATCH, second)]
    for ours, one, two in zip(measured(*in_parts(fresh(), both)), *alone, strict=True):
        assert np.abs(ours - (one + two) / 2).max() < 0.05 * np.abs(one - two).max()


def test_remat_reaches_every_block_layer_and_tower(monkeypatch):
    recomputed = Mock(wraps=remat.remat)
    monkeypatch.setattr(remat, "remat", recomputed)
    trace_step(MODEL, dataclasses.replace(SETTINGS, train=TrainSettings(remat=True)), data_mesh())
    assert recomputed.call_count == 4 + 1 + 3


def test_in_bfloat16_losses_statistics_boxes_and_scores_are_float32():
    settings = dataclasses.replace(SETTINGS, train=TrainSettings(precision="bfloat16"))
    outputs, encoded = jax.eval_shape(lambda x: MODEL.encode(x, None, jnp.bfloat16), BATCH.images)
    stepped = trace_step(MODEL, settings, data_mesh()).out_info
    found = jax.eval_shape(lambda x: MODEL(x, np.ones((2, 2)), dtype=jnp.bfloat16), BATCH.images)
    assert encoded.dtype == jnp.bfloat16
    results = jax.tree.leaves((outputs.raw.class_logits, outputs.raw.box_offsets, stepped, found))
    assert {each.dtype.name for each in results} == {"float32", "int32"}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_float32_is_multiplied_in_float32_on_accelerators(platform):
    settings = read_settings("demo", {"train.precision": "float32"})
    model, extents = blank_model(settings), np.ones((2, 2), np.float32)
    prediction = jax.jit(lambda weights, *inputs: with_weights(model, weights)(*inputs))
    for traced in (
        trace_step(model, settings, data_mesh()),
        prediction.trace(weights_of(model), BATCH.images, extents),
    ):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
        assert products and all("HIGHEST" in product for product in products)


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


@pytest.mark.parametrize(
    ("images", "parts", "message"),
    [
        ((6, 6), 1, r"12 images .* 8 device.* 8 or 16\.$"),
        (
            (24, 24),
            4,
            r"in 4 microbatches .* 32 or 64, or make train.accumulate one of 1, 2, 3, 6\.$",
        ),
        ((2, 30), 4, r"without interactions.* which is 2"),
    ],
)
def test_a_batch_that_does_not_divide_is_refused_with_sizes_that_would(images, parts, message):
    data = DataSettings(batch_interactions=images[0], batch_coco=images[1])
    settings = Settings(data=data, train=TrainSettings(accumulate=parts))
    with pytest.raises(UserError, match=message):
        check_batch(settings, AbstractMesh((8,), ("data",), (AxisType.Auto,)))


@pytest.mark.parametrize(
    ("config", "width"),
    [
        ("demo", 48),
        *(pytest.param(name, 160, marks=pytest.mark.slow) for name in ("h2o_d3", "h2o_d3_learned")),
    ],
)
def test_the_step_lowers_for_accelerators_with_plain_convolutions_in_bfloat16(config, width):
    settings = read_settings(config, {"train.precision": "bfloat16"})
    traced = trace_step(blank_model(settings), settings, data_mesh())
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert re.search(
            rf"stablehlo\.convolution.*feature_group_count = {width} .*xbf16>", program
        )
        assert not re.search(r"stablehlo\.convolution.*xf32>", program)
