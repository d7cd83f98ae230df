"""The predictor's quick second start. `tests/checkpoints/test_formats.py` checks what it finds."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from diabolo_jax.inference.predictor import LetterboxedImage, Predictor
from tests.checkpoints.kept import EXPORT, WORKDIR, edited, expected, scene_batch


class TracedError(Exception):
    pass


@pytest.fixture
def warm(monkeypatch):
    """The stored model's program is in the cache, and tracing another raises."""
    Predictor.load(EXPORT)(*scene_batch())

    def trace(*_):
        raise TracedError

    monkeypatch.setattr(Predictor, "lower", trace)


@pytest.mark.parametrize(
    ("model", "unneeded"), [(EXPORT, {"tensorflow", "flax", "orbax"}), (WORKDIR, {"tensorflow"})]
)
def test_a_second_process_neither_traces_nor_imports_what_is_slow(warm, model, unneeded):
    script = f"""
import logging, sys
from diabolo_jax.inference.predictor import Predictor
from tests.checkpoints.kept import scene_batch

print(Predictor.load(sys.argv[1])(*scene_batch()).detections.scores[0, 0])
assert not sys.modules.keys() & {unneeded | {"diabolo_jax.models.diabolo"}}
assert not logging.root.handlers
"""
    printed = subprocess.check_output([sys.executable, "-c", script, model], cwd=EXPORT.parents[4])
    assert float(printed) == pytest.approx(expected()["scores"][0], abs=1e-3)


@pytest.mark.parametrize(("photos", "batches"), [(1, [1]), (3, [1, 1, 1]), (9, [8, 8])])
def test_a_few_photos_do_not_cost_an_accelerators_whole_batch(monkeypatch, photos, batches):
    sizes = []

    def run(_, images, *__):
        sizes.append(len(images))
        return images[:, 0, 0, 0]

    monkeypatch.setattr(Predictor, "__call__", run)
    monkeypatch.setattr(Predictor, "batch_size", 8)
    images = (LetterboxedImage(np.full((1, 1, 3), n), (1, 1), 1, None, int) for n in range(photos))
    assert list(Predictor.load(EXPORT).stream(images, 1)) == list(range(photos))
    assert sizes == batches


def test_other_weights_share_the_program_and_not_the_results(warm, tmp_path):
    path = edited(EXPORT, tmp_path / "export", {}) / "model.safetensors"
    tensors = load_file(path)
    tensors["detector/class_head/output/bias"] = tensors["detector/class_head/output/bias"] - 3
    save_file(tensors, path)
    scores = expected()["scores"]
    lowered = 1 / (1 + (1 / scores - 1) * np.exp(3))
    found = Predictor.load(path.parent)(*scene_batch())
    np.testing.assert_allclose(found.detections.scores[0], lowered, atol=2e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"settings.predict.nms_iou": 0.4},
        {"settings.model.anchors_per_instance": 4},
        {"settings.train.precision": "bfloat16"},
        {"taxonomy.subjects": ["kite"]},
    ],
)
def test_what_changes_the_results_gets_another_program(warm, tmp_path, change):
    with pytest.raises(TracedError):
        Predictor.load(edited(EXPORT, tmp_path / "export", change))(*scene_batch())
