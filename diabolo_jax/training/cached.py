"""Training a head over pretrained networks, from their cached features and without pixels."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data_pipelines.batch import Labels
from data_pipelines.errors import UserError
from data_pipelines.formats.pairs import read_pairs
from data_pipelines.records import Records
from data_pipelines.scene import SUBJECT, TARGET, VERB, Scene
from data_pipelines.training_labels import blank_batch, to_labels
from diabolo_jax.checkpoints.pretrained import pretrained_weights
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.interfaces import CachedRegions, DetectorOutputs
from diabolo_jax.models.weights import Weights, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.structures import Detections
from diabolo_jax.training.feature_cache import EncodedPhoto, encoded_photos
from diabolo_jax.training.step import Metrics

PAIR_SLOTS = 16


class Example(NamedTuple):
    """A photo and its mirror image along the first axis, or else a batch."""

    regions: CachedRegions
    detections: Detections
    labels: Labels
    pairs: Labels | None = None
    """In a batch, a scene without a photo beside each photo."""


def losses_on_cached(
    model: Diabolo, batch: Example, settings: Settings, _dtype: Any, key: Array
) -> Metrics:
    side = settings.data.image_size
    losses = model.head_losses(batch.detections, batch.regions, side, batch.labels, settings, key)
    if batch.pairs:
        keys = jax.random.split(jax.random.fold_in(key, 1), len(batch.pairs.boxes))
        term = jax.vmap(lambda *scene: model.head.pair_loss(*scene, side))(batch.pairs, keys)
        losses["pairs"] = settings.loss.pairs * term.batch_mean()
    return losses


def blank_example(model: Diabolo, settings: Settings) -> Example:
    """The shapes and types of every batch."""
    data, size = settings.data, settings.data.batch_interactions
    labels, pairs = (
        blank_batch(model.taxonomy, each).labels
        for each in (data, replace(data, max_instances=PAIR_SLOTS))
    )
    slots, half = 2 * data.max_instances, np.float16
    regions = CachedRegions(
        jnp.zeros((size, slots, 4)),
        jnp.zeros((size, slots, model.features.box_channels), half),
        jnp.zeros((size, model.features.image_channels), half),
    )
    detections = Detections(labels.boxes, labels.classes, labels.boxes[..., 0])
    return jax.eval_shape(
        lambda batch: batch, Example(regions, detections, labels, pairs if data.pairs else None)
    )


def photo_examples(model: Diabolo, records: Records, settings: Settings) -> list[Example]:
    data, weights = settings.data, jax.device_put(pretrained_weights(settings.model))
    nms = replace(settings.predict, max_instances=data.max_instances)

    @jax.jit
    def views(weights: Weights, photo: EncodedPhoto, labels: Labels) -> Example:
        network, extent = with_weights(model, weights), jnp.asarray(photo.extent)
        outputs = DetectorOutputs([], (photo.logits, photo.boxes))
        found = network.detector.detect(outputs, extent, nms)

        def view(patches: Array, is_mirrored: Array) -> Example:
            def moved(boxes: Any) -> Array:
                left, top, right, bottom = boxes.T
                mirrored = jnp.stack([extent[0] - right, top, extent[0] - left, bottom], 1)
                return jnp.where(is_mirrored, mirrored, boxes)

            own = found._replace(boxes=moved(found.boxes))
            true = labels._replace(boxes=moved(labels.boxes))
            boxes = jnp.concatenate([own.boxes * (own.scores > 0)[:, None], true.boxes])
            pooled = network.features.pool((patches, extent), boxes, data.image_size)
            vectors, image = (each.astype(np.float16) for each in pooled)
            return Example(CachedRegions(boxes, vectors, image), own, true)

        return jax.vmap(view)(jnp.asarray(photo.patches, np.float32), jnp.array([False, True]))

    examples, photos = [], encoded_photos(model, weights, records, data.image_size)
    for scene, photo in zip(records.scenes(), photos, strict=True):
        resized = _resized(scene, np.asarray(photo.extent))
        labels = to_labels(resized, records.taxonomy, data, records.verb_weights)
        examples.append(jax.device_get(views(weights, photo, labels)))
    return examples


def pair_scenes(records: Records, split: Records, settings: Settings) -> list[Scene]:
    """Those of `data.pairs`, but for photos that are trained on in full, or scored."""
    if not settings.data.pairs:
        return []
    taken = {
        each.dataset.coco_id(scene.id) for each in (records, split.whole) for scene in each.scenes()
    }
    scenes = read_pairs(Path(settings.data.pairs).expanduser(), records.taxonomy)
    if not (new := [scene for scene in scenes if scene.id not in taken]):
        raise UserError(f"{settings.data.pairs} adds no photo to the dataset's. Drop data.pairs.")
    return new


def pair_examples(scenes: Sequence[Scene], records: Records, settings: Settings) -> list[Labels]:
    """Each gets the bystanders of some training photo, or every box would be somebody's target."""
    data, side = replace(settings.data, max_instances=PAIR_SLOTS), settings.data.image_size
    donors, rng = records.scenes(), np.random.default_rng(settings.seed)
    listed = [verb for scene in scenes for verb in scene.interactions[:, VERB]]
    weights = records.verb_weights * np.isin(np.arange(len(records.taxonomy.verbs)), listed)

    def with_bystanders(scene: Scene) -> Scene:
        donor = donors[rng.integers(len(donors))]
        idle = ~donor.crowd & ~np.isin(np.arange(len(donor.boxes)), donor.interactions[:, TARGET:])
        idle &= ~np.isin(np.arange(len(donor.boxes)), donor.interactions[:, SUBJECT])
        boxes = (
            scene.boxes * side / scene.width,
            donor.boxes[idle] * side / max(donor.width, donor.height),
        )
        classes = np.r_[scene.classes, donor.classes[idle]]
        return Scene.of(scene.id, None, (side, side), np.vstack(boxes), classes, scene.interactions)

    return [to_labels(with_bystanders(each), records.taxonomy, data, weights) for each in scenes]


def cached_batches(
    photos: Sequence[Example],
    pairs: Sequence[Labels],
    settings: Settings,
    first_step: int = 0,
    rows: Collection[int] | None = None,
) -> Iterator[Example]:
    """Each depends only on the seed and its step. Given `rows`, only those of each batch."""
    size, views = settings.data.batch_interactions, 1 + settings.data.flip
    for step in itertools.count(first_step):
        highs = len(photos), views, max(len(pairs), 1)
        drawn = np.random.default_rng([settings.seed, step]).integers(highs, size=(size, 3))
        examples = [
            jax.tree.map(lambda each, view=view: each[view], photos[photo])._replace(
                pairs=pairs[pair] if pairs else None
            )
            for photo, view, pair in drawn[sorted(rows or range(size))]
        ]
        yield jax.tree.map(lambda *each: np.stack(each), *examples)


def _resized(scene: Scene, extent: np.ndarray) -> Scene:
    boxes = scene.boxes * np.tile(extent / (scene.width, scene.height), 2)
    return replace(scene, boxes=boxes, width=int(extent[0]), height=int(extent[1]))
