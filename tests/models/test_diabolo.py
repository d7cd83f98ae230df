import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import nnx

from data_pipelines.datasets.drawn import TAXONOMY
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.efficientdet.family import FAMILY
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import ModelSettings


@pytest.mark.parametrize(("detector", "published"), [("d0", 3_880_067), ("d3", 12_032_296)])
def test_the_parameters_are_as_many_as_effdets(detector, published):
    model = Diabolo(ModelSettings(detector), Taxonomy("slots", ("",) * 90, tuple(range(90))))
    ours = sum(each.size for each in weights_of(model, nnx.Param).values())
    family = FAMILY[detector]
    biases_before_a_norm = family.width * (6 + 8 * family.bifpn_layers + 2 * family.head_layers)
    assert ours + biases_before_a_norm == published


def test_the_sparse_read_out_gives_the_numbers_of_the_dense_one():
    rng = np.random.default_rng(0)
    model = Diabolo(ModelSettings("tiny", embedding_size=4), TAXONOMY)
    random = jax.tree.map(
        lambda w: rng.standard_normal(w.shape, np.float32), weights_of(model.head)
    )
    head, boxes = with_weights(model.head, random), np.float32([[4, 4, 40, 60], [70, 10, 90, 26]])
    cells = jax.numpy.asarray(rng.standard_normal((341, 48), np.float32) / 3)
    regions = model.features.pool(cells, boxes, 128)
    best = regions.anchors.best(boxes, 8)
    assert best.valid.sum(1).max() > 1 and not best.valid.all()

    at_anchors, at_instances = head.at_anchors(regions), head.at_instances(regions)
    for name, each, mean in zip(at_anchors._fields, at_anchors, at_instances, strict=True):
        dense = np.concatenate(getattr(head, name)(cells))[best.indices]
        np.testing.assert_allclose(each, dense, atol=1e-5)
        means = [values[valid].mean(0) for values, valid in zip(dense, best.valid, strict=True)]
        np.testing.assert_allclose(mean, means, atol=1e-5)


def test_training_and_prediction_import_without_the_data_libraries():
    program = """
import sys
import diabolo_jax.inference.predictor, diabolo_jax.training.step, diabolo_jax.evaluation.scores
sys.exit(bool({"tensorflow", "ml_collections", "pycocotools"} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
