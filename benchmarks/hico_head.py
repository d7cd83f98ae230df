"""What boxes and classes alone tell on HICO-DET's true boxes, against the verbs' frequencies.

python -m benchmarks.hico_head TRAINING_LABELS TEST_LABELS [--steps=N]

The learned head's spatial branch trains on the labels, without photos. The baseline scores the same
triplets by how common the verb is for the object, with ties in a random order.
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data_pipelines.batch import Labels
from data_pipelines.datasets.hico import ANY_SIZE, training_scenes
from data_pipelines.datasets.hico.taxonomy import HICO
from data_pipelines.merging import merged
from data_pipelines.scene import TARGET, VERB, Scene
from data_pipelines.training_labels import rarity, to_labels
from diabolo_jax.cli.score import read_labels
from diabolo_jax.config import read_settings
from diabolo_jax.evaluation.comparison import compare
from diabolo_jax.evaluation.predictions import Predictions
from diabolo_jax.evaluation.scores import score
from diabolo_jax.evaluation.table import print_comparison
from diabolo_jax.inference.split import assemble, trim
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.interfaces import CachedRegions
from diabolo_jax.settings import Settings
from diabolo_jax.structures import Detections, PaddedPredictions
from diabolo_jax.training.loop import fit

SIDE = max(ANY_SIZE)
SLOTS = 8, 32, 256
KEYS = {
    "data.image_size": str(SIDE),
    "data.batch_interactions": "32",
    "data.max_instances": "12",
    "predict.appearance": "0",
    "predict.max_targets": str(SLOTS[-1]),
}


def no_pixels(model: Diabolo, photos: int) -> CachedRegions:
    shapes = (1, 4), (1, model.features.box_channels), (model.features.image_channels,)
    return CachedRegions(*(jnp.zeros((photos, *shape)) for shape in shapes))


def losses(
    model: Diabolo, labels: Labels, settings: Settings, _dtype: Any, key: Array
) -> dict[str, Array]:
    regions = no_pixels(model, len(labels.boxes))
    return {"layout": model.head_losses(None, regions, SIDE, labels, settings, key)["layout"]}


def batches(scenes: Sequence[Scene], counts: np.ndarray, settings: Settings) -> Iterator[Labels]:
    weights, rng = rarity(counts.sum(axis=1)), np.random.default_rng(settings.seed)
    labels = [to_labels(scene, HICO, settings.data, weights) for scene in scenes]
    stacked = Labels(*map(np.stack, zip(*labels, strict=True)))
    for _ in itertools.count():
        drawn = rng.integers(len(scenes), size=settings.data.batch_interactions)
        yield Labels(*(each[drawn] for each in stacked))


def on_true_boxes(model: Diabolo, settings: Settings, scenes: Sequence[Scene]) -> Predictions:
    @jax.jit
    def predict(given: Detections) -> PaddedPredictions:
        batch = jax.tree.map(lambda each: each[None], given)
        found = model.interactions(batch, no_pixels(model, 1), SIDE, settings.predict)
        return jax.tree.map(lambda each: each[0], found)

    def padded(scene: Scene) -> Detections:
        count = len(scene.boxes)
        spare = (0, next(slots for slots in SLOTS if slots >= count) - count)
        boxes = np.pad(scene.boxes, (spare, (0, 0)))
        return Detections(boxes, np.pad(scene.classes, spare), np.pad(np.ones(count), spare))

    by_photo = [trim(jax.device_get(predict(padded(merged(each)))), HICO) for each in scenes]
    return assemble(by_photo, scenes)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--steps", default="3000")
    flags = parser.parse_args()
    settings = read_settings("hico_detr", KEYS | {"train.steps": flags.steps})
    scenes, test = training_scenes(flags.training), read_labels(None, flags.test).scenes
    counts = np.zeros((len(HICO.verbs), len(HICO.classes)), int)
    for scene in scenes:
        rows = scene.interactions
        np.add.at(counts, (rows[:, VERB], scene.classes[rows[:, TARGET]]), 1)

    model = Diabolo(settings.model, HICO, settings.seed)
    model = fit(model, settings, batches(scenes, counts, settings), losses)
    found = on_true_boxes(model, settings, test)
    shares = (counts / counts.sum(axis=0))[found.triplet_roles, found.target_classes]
    shuffled = shares + 1e-9 * np.random.default_rng(0).random(len(shares))
    baseline = replace(found, triplet_scores=shuffled)
    print_comparison(compare(*(score(each, test, HICO) for each in (baseline, found))))
    print("A answers by how common a verb is for the object, and B is the head.")


if __name__ == "__main__":
    main()
