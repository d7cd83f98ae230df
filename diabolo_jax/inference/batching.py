"""What evaluation and the API share in feeding a model: given boxes, and overlapping the work."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Float

from data_pipelines.formats.boxes.reader import BoxArrays
from data_pipelines.formats.own.entries import MAX_INSTANCES
from diabolo_jax.structures import Detections

Started = TypeVar("Started")


def padded(
    given: Sequence[BoxArrays], scales: Float[np.ndarray, "batch 2"], least: int
) -> Detections:
    """All of a batch's boxes, in the pixels of its squares.

    The slots double from `least` until the boxes fit, so that few shapes are compiled.
    """
    most, slots = max(len(each.scores) for each in given), least
    while slots < most:
        slots = min(2 * slots, max(most, MAX_INSTANCES))
    shape = len(given), slots
    batch = Detections(
        np.zeros((*shape, 4), np.float32), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    )
    for row, ((boxes, classes, scores), scale) in enumerate(zip(given, scales, strict=True)):
        for into, values in zip(batch, (boxes * np.tile(scale, 2), classes, scores), strict=True):
            into[row, : len(values)] = values
    return batch


def one_behind(batches: Iterable[Started]) -> Iterator[Started]:
    """Each once the next has started, so that the devices work while the host unpacks."""
    pending: list[Started] = []
    for started in batches:
        yield from pending
        pending = [started]
    yield from pending
