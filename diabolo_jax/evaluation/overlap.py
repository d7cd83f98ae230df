"""Box overlap as the official scripts compute it, counting both edge pixels."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import DTypeLike

from data_pipelines.scene import NONE

MATCH = 0.5
"""Two boxes match from this overlap up."""


def iou(a: Float[np.ndarray, "n 4"], b: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, " n"]:
    """Intersection over union of each pair. It is NaN where a box is."""
    with np.errstate(all="ignore"):
        width = np.minimum(a[:, 2], b[:, 2]) - np.maximum(a[:, 0], b[:, 0]) + 1
        height = np.minimum(a[:, 3], b[:, 3]) - np.maximum(a[:, 1], b[:, 1]) + 1
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        return shared / (_area(a) + _area(b) - shared)


def _area(boxes: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, " n"]:
    return (boxes[:, 2] - boxes[:, 0] + 1) * (boxes[:, 3] - boxes[:, 1] + 1)


def most_overlapped(
    boxes: Float[np.ndarray, "n 4"],
    groups: Int[np.ndarray, " n"],
    candidates: Float[np.ndarray, "candidates 4"],
    candidate_groups: Int[np.ndarray, " candidates"],
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray] = iou,
    dtype: DTypeLike = np.float32,
) -> tuple[Int[np.ndarray, " n"], Float[np.ndarray, " n"]]:
    """For each box, the candidate of its group that it overlaps most, and that overlap.

    `candidate_groups` is sorted. A box that overlaps none gets the first of its group, and one
    whose group is empty gets NONE.
    """
    boxes, candidates = (np.asarray(x, dtype) for x in (boxes, candidates))
    first = np.searchsorted(candidate_groups, groups)
    count = np.searchsorted(candidate_groups, groups, side="right") - first
    best, most = np.where(count > 0, first, NONE), np.zeros(len(boxes), dtype)
    # A round for each place in a group, so that one crowded photo does not pad all the others.
    active = np.arange(len(boxes))
    for place in range(count.max(initial=0)):
        active = active[count[active] > place]
        overlap = measure(boxes.take(active, 0), candidates.take(first[active] + place, 0))
        better = overlap > most[active]
        improved = active[better]
        best[improved], most[improved] = first[improved] + place, overlap[better]
    return best, most
