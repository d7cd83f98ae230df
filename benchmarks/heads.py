"""Cross-validates the learned head on true boxes, in minutes, without touching the test photos.

python -m benchmarks.heads --config=vcoco_d0_cpu [--config.KEY=VALUE ...]
python -m benchmarks.heads --config=vcoco_detr [--config.KEY=VALUE ...]

The detector keeps its starting weights, so its features are computed once, for a few augmented
copies of each training photo. Each photo is scored by a head that was trained on the other folds.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from data_pipelines import pipeline, records
from data_pipelines.augment import augment
from data_pipelines.batch import Labels
from data_pipelines.media import photos
from data_pipelines.scene import Scene
from data_pipelines.training_labels import to_labels
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import read_settings
from diabolo_jax.evaluation.comparison import compare
from diabolo_jax.evaluation.scores import Scores, score
from diabolo_jax.evaluation.table import print_comparison
from diabolo_jax.inference.split import PhotoPredictions, assemble, trim
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.process import tune_allocator
from diabolo_jax.settings import Settings
from diabolo_jax.structures import Detections, PaddedPredictions
from diabolo_jax.training.cross_validation import CrossValidation
from diabolo_jax.training.inputs import CachedFeatures
from diabolo_jax.training.loop import fit
from diabolo_jax.training.start import Streams

FOLDS, COPIES = 3, 4


class Cached(NamedTuple):
    """Some copies of a photo, or a batch."""

    encoded: list[Any]
    """In half precision, to save memory."""
    labels: Labels


def cache(
    model: Diabolo, split: records.Records, settings: Settings
) -> Iterator[tuple[Scene, Cached]]:
    """Each scene, letterboxed; and its photo, followed by augmented copies of it."""
    data, rng = settings.data, np.random.default_rng(settings.seed)
    plain = replace(data, min_scale=1.0, max_scale=1.0, flip=False, colour_jitter=0.0)
    files, weights = pipeline.encoded_photos(split, range(split.count)), weights_of(model)
    extents = jax.numpy.zeros((1 + COPIES, 2))  # EfficientDet does not use them.
    encode = jax.jit(
        lambda weights, images: with_weights(model, weights).encode(images, extents)[1]
    )
    for index, scene in enumerate(split.scenes()):
        copies = [augment(files[index], scene, each, rng) for each in (plain, *[data] * COPIES)]
        images = np.zeros((len(copies), data.image_size, data.image_size, 3), np.uint8)
        for image, (photo, _) in zip(images, copies, strict=True):
            photos.paste(photo, image)
        encoded = [np.asarray(maps, np.float16) for maps in encode(weights, images)]
        labels = [to_labels(each, split.taxonomy, data, split.verb_weights) for _, each in copies]
        yield copies[0][1], Cached(encoded, jax.tree.map(lambda *each: np.stack(each), *labels))


def batches(cached: Sequence[Cached], settings: Settings) -> Iterator[Cached]:
    rng, size = np.random.default_rng(settings.seed), settings.data.batch_interactions
    for _ in itertools.count():
        drawn, copy = rng.choice(len(cached), size), rng.integers(1 + COPIES, size=size)
        yield jax.tree.map(
            lambda *each, copy=copy: np.stack([x[i] for x, i in zip(each, copy, strict=True)]),
            *(cached[index] for index in drawn),
        )


def losses(
    model: Diabolo, batch: Cached, settings: Settings, dtype: Any, key: Array
) -> dict[str, Array]:
    encoded = [maps.astype(dtype) for maps in batch.encoded]
    return model.head_losses(None, encoded, settings.data.image_size, batch.labels, settings, key)


def on_true_boxes(
    model: Diabolo, settings: Settings, cached: Sequence[Cached]
) -> Iterator[PhotoPredictions]:
    @jax.jit
    def predict(photo: Cached) -> PaddedPredictions:
        encoded, labels = jax.tree.map(lambda copies: copies[:1], photo)
        given = Detections(labels.boxes, labels.classes, labels.is_instance * 1.0)
        encoded = [maps.astype(np.float32) for maps in encoded]
        outputs = model.interactions(given, encoded, settings.data.image_size, settings.predict)
        return jax.tree.map(lambda batch: batch[0], outputs)

    return (trim(jax.device_get(predict(photo)), model.taxonomy) for photo in cached)


def cross_validate(
    model: Diabolo, settings: Settings, scenes: Sequence[Scene], cached: Sequence[Cached]
) -> list[Scores]:
    """The scores without image features, and with them."""
    blind = replace(settings, predict=replace(settings.predict, appearance=0.0))
    outputs: dict[Settings, list[PhotoPredictions]] = {blind: [], settings: []}
    for fold in range(FOLDS):
        others = [photo for index, photo in enumerate(cached) if index % FOLDS != fold]
        trained = fit(model, settings, batches(others, settings), losses)
        for asked, predictions in outputs.items():
            predictions += on_true_boxes(trained, asked, cached[fold::FOLDS])
    by_fold = [scene for fold in range(FOLDS) for scene in scenes[fold::FOLDS]]
    return [score(assemble(each, by_fold)[0], by_fold, model.taxonomy) for each in outputs.values()]


def over_pretrained(settings: Settings) -> None:
    """As a run's own cross-validation, on DETR's boxes and on the true ones."""
    streams: Streams = {
        name: records.prepare(settings.data, name) for name in ("interactions", "evaluation")
    }
    model = Diabolo(settings.model, streams["interactions"].taxonomy, settings.seed)
    folds = CrossValidation(CachedFeatures(model, settings, streams))
    for true_boxes, appearance in itertools.product(
        (False, True), (0, settings.predict.appearance)
    ):
        found = folds.predict(replace(settings.predict, appearance=appearance), true_boxes)
        scores = score(assemble(found, folds.scenes)[0], folds.scenes, folds.taxonomy)
        print(f"{true_boxes=}, {appearance=}: {scores.agent.mean:.1f} / {scores.role1.mean:.1f}")


def main() -> None:
    tune_allocator()
    others, overrides = split_overrides(sys.argv[1:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", required=True)
    config = parser.parse_args(others).config
    if (settings := read_settings(config, overrides)).model.is_pretrained:
        return over_pretrained(settings)
    head_alone = {"model.pairing": "learned", "train.freeze": "True", "data.batch_coco": "0"}
    settings = read_settings(config, overrides | head_alone)
    split = records.prepare(settings.data, "interactions")
    model = initialise(Diabolo(settings.model, split.taxonomy, settings.seed), settings.init).model
    scenes, cached = zip(*cache(model, split, settings), strict=True)
    print_comparison(compare(*cross_validate(model, settings, scenes, cached)))
    print("A is without image features, and B with them.")


if __name__ == "__main__":
    main()
