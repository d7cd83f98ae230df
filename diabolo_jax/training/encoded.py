"""From the photos in the feature cache to examples for a head, and to its predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data_pipelines.batch import Labels
from data_pipelines.records import Records
from data_pipelines.scene import NONE, Scene
from data_pipelines.training_labels import to_labels
from diabolo_jax.checkpoints.pretrained import pooling_weights, unfindable
from diabolo_jax.devices import compiler_options, local_mesh, matmul_precision
from diabolo_jax.inference.phrases.selection import Phrases
from diabolo_jax.inference.split import PhotoPredictions, trim
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.interfaces import CachedRegions
from diabolo_jax.models.weights import Weights, with_weights
from diabolo_jax.ops.boxes import MATCH_IOU, iou
from diabolo_jax.settings import PredictSettings, Settings
from diabolo_jax.structures import Detections, PaddedPredictions, Vocabulary
from diabolo_jax.training.cached import Example
from diabolo_jax.training.feature_cache import EncodedPhoto, encoded_photos

SURE = 0.7
"""A detection that scores so much is taken for a bystander, where those have no boxes."""


class EncodedPhotos:
    """A user's own boxes stand in for the detector, for the classes that it cannot find."""

    def __init__(self, model: Diabolo, settings: Settings, is_label_file: bool) -> None:
        self.model, self.settings = model, settings
        given = unfindable(settings.model, model.taxonomy) if is_label_file else []
        self._is_given = np.isin([*model.taxonomy.classes, ""], given)
        options = compiler_options(local_mesh())
        self._example = jax.jit(self._views, compiler_options=options)
        self._predict = jax.jit(self._forward, static_argnums=(4, 5), compiler_options=options)

    def examples(self, records: Records) -> list[Example]:
        photos = self._labelled(records, range(records.count), records.verb_weights)
        return [jax.device_get(self._example(self._pooling, *each)) for *each, _ in photos]

    def predict(
        self,
        weights: Weights,
        settings: PredictSettings,
        records: Records,
        indices: Sequence[int],
        true_boxes: bool = False,
        phrases: Phrases | None = None,
    ) -> list[PhotoPredictions]:
        """As an `Evaluator` would from the pixels."""
        head = {name: value for name, value in weights.items() if name.startswith("head/")}
        placed, vocabulary = jax.device_put(
            ({**self._pooling, **head}, phrases and phrases.vocabulary)
        )
        by_photo = []
        for photo, labels, scene in self._labelled(records, indices, 1.0):
            padded = self._predict(placed, photo, labels, vocabulary, settings, true_boxes)
            padded = phrases.select(jax.device_get(padded)) if phrases else jax.device_get(padded)
            by_photo.append(
                trim(padded, records.taxonomy, photo.extent / (scene.width, scene.height))
            )
        return by_photo

    @cached_property
    def _pooling(self) -> Weights:
        return jax.device_put(pooling_weights())

    def _labelled(
        self, records: Records, indices: Sequence[int], verb_weights: Any
    ) -> Iterator[tuple[EncodedPhoto, Labels, Scene]]:
        scenes, photos = (
            records.scenes(),
            encoded_photos(self.model, records, self.settings, indices),
        )
        for scene, photo in zip((scenes[index] for index in indices), photos, strict=True):
            (width, height), scale = photo.extent, photo.extent / (scene.width, scene.height)
            boxes = scene.boxes * np.tile(scale, 2)
            resized = replace(scene, boxes=boxes, width=int(width), height=int(height))
            labels = to_labels(resized, records.taxonomy, self.settings.data, verb_weights)
            yield photo, labels, scene

    def _forward(
        self,
        weights: Weights,
        photo: EncodedPhoto,
        labels: Labels,
        vocabulary: Vocabulary | None,
        settings: PredictSettings,
        true_boxes: bool,
    ) -> PaddedPredictions:
        boxes = _as_detections(labels) if true_boxes else self._detect(photo, labels, settings)
        image = boxes, (photo.patches[0].astype(np.float32), photo.extent)
        boxes, encoded = jax.tree.map(lambda each: each[None], image)
        network, side = with_weights(self.model, weights), self.settings.data.image_size
        with matmul_precision(np.float32):
            found = network.interactions(boxes, encoded, side, settings, vocabulary)
        return jax.tree.map(lambda batch: batch[0], found)

    def _views(self, weights: Weights, photo: EncodedPhoto, labels: Labels) -> Example:
        data, width = self.settings.data, photo.extent[0]
        nms = replace(self.settings.predict, max_instances=data.max_instances)
        found = self._detect(photo, labels, nms)
        if not data.exhaustive or self.model.taxonomy.protocol.boxed_by_pair:
            labels = _with_bystanders(labels, found)

        def view(patches: Array, is_mirrored: Array) -> Example:
            def moved(boxes: Any) -> Array:
                left, top, right, bottom = boxes.T
                mirrored = jnp.stack([width - right, top, width - left, bottom], 1)
                return jnp.where(is_mirrored, mirrored, boxes)

            own = found._replace(boxes=moved(found.boxes))
            true = labels._replace(boxes=moved(labels.boxes))
            boxes = jnp.concatenate([own.boxes * (own.scores > 0)[:, None], true.boxes])
            features = with_weights(self.model, weights).features
            pooled = features.pool((patches, photo.extent), boxes, data.image_size)
            vectors, image = (each.astype(np.float16) for each in pooled)
            return Example(CachedRegions(boxes, vectors, image), own, true)

        return jax.vmap(view)(photo.patches.astype(np.float32), jnp.array([False, True]))

    def _detect(self, photo: EncodedPhoto, labels: Labels, nms: PredictSettings) -> Detections:
        found, true = photo.detections(self.model, nms), _as_detections(labels)
        if not self._is_given.any():
            return found
        given = true._replace(scores=true.scores * jnp.asarray(self._is_given)[labels.classes])
        both = jax.tree.map(lambda *each: jnp.concatenate(each), given, found)
        best = jnp.argsort(-both.scores)[: nms.max_instances]
        return jax.tree.map(lambda each: each[best], both)


def _as_detections(labels: Labels) -> Detections:
    return Detections(labels.boxes, jnp.maximum(labels.classes, 0), labels.is_instance * 1.0)


def _with_bystanders(labels: Labels, found: Detections) -> Labels:
    """Sure detections that have no box fill the padding, and nothing is known of their verbs."""
    is_new = (found.scores > SURE) & (iou(found.boxes[:, None], labels.boxes).max(1) < MATCH_IOU)
    slots = jnp.where(is_new, (labels.classes != NONE).sum() + is_new.cumsum() - 1, len(is_new))
    return labels._replace(
        boxes=labels.boxes.at[slots].set(found.boxes, mode="drop"),
        classes=labels.classes.at[slots].set(found.classes, mode="drop"),
    )
