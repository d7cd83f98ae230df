"""The whole model: images -> detector -> boxes, and region features -> head -> triplets."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE, SUBJECT
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.devices import matmul_precision
from diabolo_jax.models.heads.learned import LearnedHead
from diabolo_jax.models.heads.open import OpenVocabularyHead
from diabolo_jax.models.heads.triplets import calibrate, top_triplets
from diabolo_jax.models.interfaces import DetectorOutputs, Extents, Features, Images, Scalar
from diabolo_jax.registry import DETECTORS, FEATURES, HEADS
from diabolo_jax.settings import ModelSettings, PredictSettings, Settings
from diabolo_jax.structures import Detections, PaddedPredictions, Vocabulary

CANDIDATES_PER_DETECTION = 10
"""In training, where NMS keeps as many detections as the labels have slots."""


class Diabolo(nnx.Module):
    """`features` and `head` are None where the taxonomy has no verbs."""

    def __init__(self, settings: ModelSettings, taxonomy: Taxonomy, seed: int = 0) -> None:
        rng, head = np.random.default_rng(seed), HEADS[settings.pairing]
        head = OpenVocabularyHead if head is LearnedHead and settings.is_pretrained else head
        features = head.region_features or FEATURES[settings.features]
        self.settings, self.taxonomy = settings, taxonomy
        self.detector = DETECTORS[settings.detector](settings, taxonomy, rng)
        self.features: Any = features(settings, self.detector, rng) if taxonomy.verbs else None
        self.head: Any = head(settings, taxonomy, self.features, rng) if taxonomy.verbs else None

    def __call__(
        self,
        images: Images,
        extents: Extents,
        given: Detections | None = None,
        settings: PredictSettings = PredictSettings(),
        dtype: DTypeLike = jnp.float32,
        vocabulary: Vocabulary | None = None,
    ) -> PaddedPredictions:
        """`given` boxes take the place of the detector's.

        Each phrase of a `vocabulary` is one more verb with one more role, after the taxonomy's.
        """
        with matmul_precision(dtype):
            outputs, encoded = self.encode(images, extents, dtype)
            detections = self.detect(outputs, extents, settings) if given is None else given
            return self.interactions(detections, encoded, images.shape[2], settings, vocabulary)

    def encode(
        self,
        images: Images,
        extents: Extents,
        dtype: DTypeLike = jnp.float32,
        key: Array | None = None,
        frozen: bool = False,
    ) -> tuple[DetectorOutputs, Any]:
        """All that needs pixels. With a key it trains, unless the detector is frozen."""
        train = key is not None
        outputs = self.detector(
            images, extents, dtype, train and not frozen, None if frozen else key
        )
        return outputs, self.features(images, extents, outputs, train) if self.features else None

    def detect(
        self, outputs: DetectorOutputs, extents: Array, settings: PredictSettings
    ) -> Detections:
        return jax.vmap(lambda *image: self.detector.detect(*image, settings))(outputs, extents)

    def interactions(
        self,
        detections: Detections,
        encoded: Any,
        side: int,
        settings: PredictSettings,
        vocabulary: Vocabulary | None = None,
    ) -> PaddedPredictions:
        def in_image(detections: Detections, encoded: Any) -> Any:
            features, targets = Features(self.features, encoded, side), settings.max_targets
            scores = self.head(detections, features, settings)
            found = top_triplets(detections, scores, self.taxonomy, targets, bool(vocabulary))
            found = calibrate(found, settings)
            if vocabulary is None:
                return found
            phrases = self.head.phrases(detections, features, vocabulary, found.scores.shape[-1])
            return jax.tree.map(lambda *each: jnp.concatenate(each, 1), found, phrases)

        triplets = jax.vmap(in_image)(detections, encoded) if self.head else None
        return PaddedPredictions(detections, triplets)

    def losses(
        self, images: Images, labels: Labels, settings: Settings, dtype: DTypeLike, key: Array
    ) -> dict[str, Scalar]:
        """Every loss by name, weighted, so that their sum is the objective."""
        outputs, encoded = self.encode(images, labels.extent, dtype, key, settings.train.freeze)
        terms = jax.vmap(self.detector.losses)(outputs, labels)
        losses = {name: settings.loss.detection * term.batch_mean() for name, term in terms.items()}
        if not self.head:
            return losses
        slots = labels.boxes.shape[1]
        nms = replace(
            settings.predict, candidates=CANDIDATES_PER_DETECTION * slots, max_instances=slots
        )
        detections = self.detect(jax.lax.stop_gradient(outputs), labels.extent, nms)
        return losses | self.head_losses(
            detections, encoded, images.shape[2], labels, settings, key
        )

    def head_losses(
        self,
        detections: Detections | None,
        encoded: Any,
        side: int,
        labels: Labels,
        settings: Settings,
        key: Array,
    ) -> dict[str, Scalar]:
        """These need no pixels, so a head can learn from cached features."""

        def of_image(
            detections: Detections | None, encoded: Any, labels: Labels, key: Array
        ) -> Any:
            features = Features(self.features, encoded, side)
            return self.head.losses(detections, features, labels, settings, key)

        keys = jax.random.split(key, len(labels.boxes))
        # Without a single positive to divide by, the negatives alone would swamp the step.
        any_interaction = (labels.interactions[..., SUBJECT] != NONE).any()
        return {
            name: getattr(settings.loss, name, 1) * any_interaction * term.batch_mean()
            for name, term in jax.vmap(of_image)(detections, encoded, labels, keys).items()
        }
