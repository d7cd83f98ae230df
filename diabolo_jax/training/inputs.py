"""What a run learns from: pixels, or the cached features of frozen networks."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import jax

from data_pipelines.records import Records
from data_pipelines.training_labels import blank_batch
from diabolo_jax.inference.evaluator import Evaluator
from diabolo_jax.inference.split import PhotoPredictions
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.settings import Settings, Thresholds
from diabolo_jax.training import cached
from diabolo_jax.training.encoded import EncodedPhotos
from diabolo_jax.training.pairs import square_labels, with_bystanders
from diabolo_jax.training.start import Streams
from diabolo_jax.training.starting_model import StartingModel
from diabolo_jax.training.step import LossFunction, losses_on_pixels


class Pixels:
    """Only its batches need the streams."""

    loss_function: LossFunction = staticmethod(losses_on_pixels)

    def __init__(self, model: Diabolo, settings: Settings, streams: Streams) -> None:
        self.model, self.settings, self.streams = model, settings, streams

    def shapes(self) -> Any:
        """Of a whole batch."""
        return jax.eval_shape(
            lambda batch: batch, blank_batch(self.model.taxonomy, self.settings.data)
        )

    def batches(self, first_step: int, rows: Collection[int]) -> Iterator[Any]:
        from data_pipelines.pipeline import training_batches  # It is imported while XLA compiles.

        return training_batches(
            self.streams, self.settings.data, self.settings.seed, first_step, rows
        )

    def predict(
        self, evaluator: Evaluator, records: Records, photos: range
    ) -> list[PhotoPredictions]:
        """With the evaluator's weights and settings."""
        return evaluator.predict(records, photos)

    def starting_thresholds(self) -> Thresholds | None:
        """Those that came with a detector that does not train."""
        return None


class CachedFeatures(Pixels):
    loss_function = staticmethod(cached.losses_on_cached)

    def shapes(self) -> Any:
        trains_lexicon = self.settings.loss.lexicon and self.streams
        entries = len(self.starting.lexicon) if trains_lexicon else 0
        return cached.blank_example(self.model, self.settings, entries)

    def batches(self, first_step: int, rows: Collection[int]) -> Iterator[Any]:
        return self.examples.batches(self.settings, first_step, rows)

    def predict(
        self, evaluator: Evaluator, records: Records, photos: range
    ) -> list[PhotoPredictions]:
        weights, settings = evaluator.predictor.checkpoint.weights, evaluator.settings.predict
        return self.encoded.predict(weights, settings, records, photos)

    def starting_thresholds(self) -> Thresholds | None:
        return self.starting.initial.thresholds

    @cached_property
    def starting(self) -> StartingModel:
        streams = self.streams
        return StartingModel(self.settings, streams["interactions"], streams["evaluation"])

    @cached_property
    def encoded(self) -> EncodedPhotos:
        is_label_file = self.streams["interactions"].dataset.is_label_file
        return EncodedPhotos(self.model, self.settings, is_label_file)

    @cached_property
    def examples(self) -> cached.Examples:
        records, settings = self.streams["interactions"], self.settings
        pairs = with_bystanders(self.starting.pairs, records.scenes(), settings.seed)
        lexicon = self.starting.lexicon_scenes
        return cached.Examples(
            self.encoded.examples(records),
            square_labels(pairs, records.taxonomy, records.verb_weights, settings),
            lexicon.pool() if lexicon else None,
        )


def training_inputs(model: Diabolo, settings: Settings, streams: Streams) -> Pixels:
    return (CachedFeatures if settings.model.is_pretrained else Pixels)(model, settings, streams)
