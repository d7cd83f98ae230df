"""What a run learns from: pixels, or the cached features of pretrained networks."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import jax

from data_pipelines.training_labels import blank_batch
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.settings import Settings
from diabolo_jax.training import cached
from diabolo_jax.training.start import Streams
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


class CachedFeatures(Pixels):
    loss_function = staticmethod(cached.losses_on_cached)

    def shapes(self) -> Any:
        return cached.blank_example(self.model, self.settings)

    def batches(self, first_step: int, rows: Collection[int]) -> Iterator[Any]:
        return cached.cached_batches(self.photos, self.pairs, self.settings, first_step, rows)

    @cached_property
    def photos(self) -> list[cached.Example]:
        return cached.photo_examples(self.model, self.streams["interactions"], self.settings)

    @cached_property
    def pairs(self) -> list[Any]:
        records = self.streams["interactions"]
        scenes = cached.pair_scenes(records, self.streams["evaluation"], self.settings)
        return cached.pair_examples(scenes, records, self.settings)


def training_inputs(model: Diabolo, settings: Settings, streams: Streams) -> Pixels:
    return (CachedFeatures if settings.model.is_pretrained else Pixels)(model, settings, streams)
