"""The detector is EfficientDet. The tests marked `parity` ask effdet and timm themselves."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

from data_pipelines.batch import Labels
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.checkpoints import published
from diabolo_jax.checkpoints.effdet import from_effdet
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.checkpoints.torch_file import read_torch_file
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.efficientdet.family import FAMILY
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import ModelSettings
from tests.parity import inputs

SLOTS = tuple(range(inputs.CLASS_SLOTS))
TAXONOMY = Taxonomy("slots", tuple(map(str, SLOTS)), SLOTS)


def our_results(detector, tensors, size):
    model = Diabolo(ModelSettings(detector), TAXONOMY)
    boxes, classes = inputs.boxes_and_classes(size)
    no = np.zeros(classes.shape, bool)
    known = np.ones((2, inputs.CLASS_SLOTS), bool)
    interactions, verb_weights = np.full((2, 1, 4), -1), np.ones((2, 0))
    labels = Labels(
        inputs.extents(size), boxes, classes, no, no, interactions, known, verb_weights, no[:, 0]
    )

    @jax.jit
    def run(weights, images, labels):
        network = with_weights(model, weights)
        outputs, _ = network.encode(images, None)
        terms = jax.vmap(network.detector.losses)(outputs, labels)
        losses = {name: term.batch_mean() for name, term in terms.items()}
        return outputs.raw, losses, network(images, inputs.extents(size)).detections

    return jax.device_get(run(from_effdet(tensors, model, "the peer"), inputs.images(size), labels))


def assert_close(ours, theirs):
    """Within 1e-4 of the range, where the two images give far more different results than that."""
    tolerance = 1e-4 * np.ptp(theirs)
    assert np.abs(theirs[0] - theirs[1]).max() > 100 * tolerance
    print(f"error over range: {np.abs(ours - theirs).max() / np.ptp(theirs):.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def assert_same_losses_and_detections(losses, instances, theirs):
    assert losses["class"] == pytest.approx(theirs["class_loss"], rel=1e-4)
    assert losses["box"] == pytest.approx(theirs["box_loss"], rel=1e-4)
    for image, detections in enumerate(theirs["detections"]):
        boxes, classes, scores = (values[image] for values in instances)
        np.testing.assert_allclose(scores, detections[:, 4], atol=1e-5)
        # Scores that differ in the last digit may swap places.
        gaps = np.abs(
            np.column_stack([boxes, classes + 1])[:, None] - detections[:, [0, 1, 2, 3, 5]]
        )
        assert gaps.max(2).min(0).max() < 0.05


def test_d0_gives_the_stored_results_of_effdet():
    theirs = np.load(Path(__file__).with_name("effdet_d0.npz"))
    shapes = json.loads(theirs["shapes"].item())
    tensors = {name: inputs.random_tensor(name, shape) for name, shape in shapes.items()}
    for name, factor in json.loads(theirs["factors"].item()).items():
        tensors[name] *= factor
    outputs, losses, instances = our_results("d0", tensors, 128)
    assert_close(outputs.class_logits[:, ::7, ::11], theirs["logits"])
    assert_close(outputs.box_offsets[:, ::7], theirs["offsets"])
    assert_same_losses_and_detections(losses, instances, theirs)


@pytest.mark.parity
@pytest.mark.parametrize(("detector", "size", "file"), [("d0", 512, "legacy"), ("d3", 896, "zip")])
def test_outputs_losses_and_detections_are_effdets(ask_peer, tmp_path, detector, size, file):
    theirs = ask_peer("detector", detector, size)
    tensors = read_torch_file(tmp_path / f"{file}.pth")
    outputs, losses, instances = our_results(detector, tensors, size)
    assert_close(outputs.class_logits, theirs["logits"])
    assert_close(outputs.box_offsets, theirs["offsets"])
    assert_same_losses_and_detections(losses, instances, theirs)


@pytest.mark.parity
def test_every_size_takes_all_of_effdets_tensors(ask_peer):
    for detector, (anchor_scale, shapes) in json.loads(ask_peer("family")["shapes"].item()).items():
        model = Diabolo(ModelSettings(detector), TAXONOMY)
        weights = from_effdet({k: np.zeros(v, np.float32) for k, v in shapes.items()}, model, "")
        assert jax.tree.map(np.shape, weights) == jax.tree.map(np.shape, weights_of(model))
        assert FAMILY[detector].anchor_scale == anchor_scale


@pytest.mark.parity
@pytest.mark.parametrize("detector", ["d0", "d3"])
def test_the_imagenet_backbone_gives_timms_features(ask_peer, detector):
    theirs = ask_peer("backbone", published.imagenet_repository(detector))
    model = initialise(Diabolo(ModelSettings(detector), TAXONOMY), "imagenet").model
    run = jax.jit(
        lambda weights, images: with_weights(model, weights).encode(images, None)[0].backbone
    )
    for ours, level in zip(
        run(weights_of(model), inputs.images(256)), theirs.values(), strict=True
    ):
        assert_close(np.asarray(ours), level)
