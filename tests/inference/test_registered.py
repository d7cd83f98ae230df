"""Models with a user's own head or detector, and the Flax module that any model gives."""

import sys
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from benchmarks.checkpoints import as_checkpoint
from data_pipelines.datasets.drawn import TAXONOMY
from diabolo_jax import Detector, UserError
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.export.folder import export_files, write_folder
from diabolo_jax.inference import programs
from diabolo_jax.models import interfaces
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.registry import DETECTORS, HEADS
from diabolo_jax.settings import ModelSettings, Settings
from diabolo_jax.structures import Detections
from tests.checkpoints.kept import EXPORT, SCENE, assert_as_expected, edited, scene_batch

OWN = ModelSettings(detector="one_box", pairing="constant")


class OneBox(interfaces.ObjectDetector):
    losses = None

    def __call__(self, images, extents, dtype, train, key):
        return interfaces.DetectorOutputs([], images.mean((1, 2, 3)))

    def detect(self, outputs, extent, settings):
        person = jnp.array([TAXONOMY.classes.index("person")])
        return Detections(jnp.concatenate([0 * extent, extent])[None], person, jnp.ones(1))


class NoFeatures(interfaces.RegionFeatures):
    pool = None

    def __call__(self, images, extents, outputs, train):
        return outputs.raw


def head_that_reads(name):
    class Constant(interfaces.InteractionHead):
        region_features, losses = NoFeatures, None

        def __init__(self, settings, taxonomy, regions, rng):
            super().__init__(settings, taxonomy, regions, rng)
            self.low, self.high = nnx.Param(jnp.log(0.6)), nnx.Param(jnp.log(0.9))

        def __call__(self, detections, features, settings):
            score = getattr(self, name)[...]
            shapes = (1, len(TAXONOMY.verbs)), (len(TAXONOMY.roles), 1, 2)
            return interfaces.Scores(*(jnp.full(shape, score) for shape in shapes))

    return Constant


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    for registry in (DETECTORS, HEADS):
        monkeypatch.setattr(registry, "_added", {})
    DETECTORS.register("one_box")(OneBox)
    HEADS.register("constant")(head_that_reads("low"))


@pytest.fixture
def export(tmp_path):
    settings = Settings(model=OWN, data=replace(Settings.data, image_size=128))
    checkpoint = as_checkpoint(Diabolo(OWN, TAXONOMY), settings)
    write_folder(tmp_path, export_files(checkpoint, stablehlo=False))
    return tmp_path


def scores(model):
    return {each.score for each in Detector.load(model)(SCENE).interactions}


def test_a_program_is_cached_until_the_heads_code_changes(export, monkeypatch):
    assert scores(export) == {0.6}
    HEADS.register("constant")(head_that_reads("high"))
    assert scores(export) == {0.9}
    monkeypatch.setattr(programs, "_compile_afresh", None)
    assert scores(export) == {0.9}


@pytest.mark.parametrize("registry", [DETECTORS, HEADS])
def test_a_cached_program_does_not_stand_in_for_unregistered_code(export, registry):
    assert scores(export)
    registry._added.clear()
    with pytest.raises(UserError, match=f"{registry.key} must be one of.*import the code"):
        Detector.load(export)


@pytest.mark.parametrize("key", ["detector", "pairing"])
def test_a_model_cannot_have_a_module_imported(tmp_path, key):
    with pytest.raises(UserError, match="must be one of"):
        Detector.load(edited(EXPORT, tmp_path / "export", {f"settings.model.{key}": "this:s"}))
    assert "this" not in sys.modules


@pytest.mark.parametrize("init", ["coco", "imagenet", str(EXPORT / "model.safetensors")])
def test_efficientdets_weights_are_refused_for_another_detector(init):
    with pytest.raises(UserError, match=r"(?=.*EfficientDet).*model\.detector=one_box"):
        initialise(Diabolo(OWN, TAXONOMY), init)


def test_the_module_has_the_trained_weights():
    detector = Detector.load(EXPORT)
    module, settings = detector.module(), detector._predictor.metadata.settings.predict
    detections, triplets = nnx.jit(lambda model, *batch: model(*batch, settings=settings))(
        module, *scene_batch()
    )
    outputs = triplets._asdict() | detections._asdict() | {"triplet_scores": triplets.scores}
    assert_as_expected({name: np.asarray(values[0]) for name, values in outputs.items()})
