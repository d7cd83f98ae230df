"""Keeps the model busy on a stream of squares, in batches that all have one shape."""

from collections.abc import Iterator, Sequence
from itertools import islice

import jax
import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import as_arrays
from diabolo_jax.checkpoints.metadata import Metadata
from diabolo_jax.inference.batching import one_behind, padded
from diabolo_jax.inference.engine import Engine
from diabolo_jax.inference.frames import LetterboxedImage
from diabolo_jax.structures import Detections, PaddedPredictions

Batch = Sequence[LetterboxedImage | UserError]


def find_in_squares(
    engine: Engine, squares: Iterator[LetterboxedImage | UserError]
) -> Iterator[tuple[LetterboxedImage, PaddedPredictions] | UserError]:
    """In order, faults too."""
    batches = iter(lambda: list(islice(squares, engine.batch_size)), [])
    for batch, found in one_behind((batch, _start(engine, batch)) for batch in batches):
        yield from _finish(batch, found)


def _start(engine: Engine, batch: Batch) -> PaddedPredictions | None:
    squares = [each for each in batch if isinstance(each, LetterboxedImage)]
    if not squares:
        return None
    squares += squares[-1:] * (engine.batch_size - len(squares))
    return engine(
        np.stack([each.pixels for each in squares]),
        np.array([each.extent for each in squares], np.float32),
        _given(squares, engine.metadata),
    )


def _finish(
    batch: Batch, found: PaddedPredictions | None
) -> Iterator[tuple[LetterboxedImage, PaddedPredictions] | UserError]:
    arrays, layout = jax.tree.flatten(found)
    rows = (jax.tree.unflatten(layout, row) for row in zip(*map(np.asarray, arrays), strict=True))
    for each in batch:
        yield (each, next(rows)) if isinstance(each, LetterboxedImage) else each


def _given(squares: list[LetterboxedImage], metadata: Metadata) -> Detections | None:
    taxonomy, slots = metadata.taxonomy, metadata.settings.predict.max_instances
    given = [as_arrays(each.given, taxonomy) for each in squares if each.given is not None]
    scales = [np.divide(each.extent, (each.blank.width, each.blank.height)) for each in squares]
    return padded(given, np.array(scales), slots) if given else None
