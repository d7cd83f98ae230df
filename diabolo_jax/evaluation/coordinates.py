"""Refuses predictions whose boxes are not `[x1, y1, x2, y2]` in the photo's pixels.

A low score alone is never the reason: the boxes are impossible, or they fit the labels once they
are read in another way.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from diabolo_jax.evaluation.benchmark import Benchmark
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped

PHOTOS = 300
"""A convention holds for a whole file, so this many of its photos tell it."""
BOXES_PER_PHOTO = 3
"""Only the top-scoring ones are fitted to the labels: among many, some would fit by chance."""
CURE = "Write [x1, y1, x2, y2] in the pixels of the full-size photo."


class PhotoBoxes(NamedTuple):
    corners: Float[np.ndarray, "n 4"]
    photos: Int[np.ndarray, " n"]

    def at(self, index: np.ndarray) -> "PhotoBoxes":
        return PhotoBoxes(self.corners[index], self.photos[index])


def check_coordinates(benchmark: Benchmark) -> None:
    predictions, truth, photos = benchmark.predictions, benchmark.truth, benchmark.row_photos
    row_scores = np.fmax.reduce(predictions.agent_scores, axis=1, initial=np.nan)
    of_triplets = np.full(len(row_scores), np.nan)
    np.fmax.at(of_triplets, predictions.triplet_rows, predictions.triplet_scores)
    row_scores = np.where(np.isnan(row_scores), of_triplets, row_scores)
    used = ~np.isnan(row_scores)
    used[predictions.triplet_rows] = True
    if len(rows := np.flatnonzero(used & ~np.isfinite(predictions.person_boxes).all(axis=1))):
        raise UserError(
            f"row {rows[0] + 1} has the person_box {predictions.person_boxes[rows[0]].tolist()}, "
            f"which is not finite (rows like it: {len(rows):,}). The model may have diverged, or "
            f"its boxes were divided by 0. {CURE}"
        )

    named = np.unique(photos[photos != NONE])
    sampled = used & np.isin(photos, named[:: len(named) // PHOTOS + 1])
    sizes = np.array([(scene.width, scene.height) * 2 for scene in benchmark.scenes])
    people = PhotoBoxes(predictions.person_boxes, photos).at(sampled)
    true_people = PhotoBoxes(truth.people.boxes, truth.people.photos)
    _check("person", people, row_scores[sampled], true_people, sizes)

    triplets = np.flatnonzero(sampled[predictions.triplet_rows])
    corners = predictions.target_boxes[triplets]
    # Tools fill an empty role with a box such as [0, 0, 0.1, 0.1] or [-1, -1, -1, -1].
    is_filler = (corners[:, ::2] == corners[:, 1::2]).all(axis=1)
    triplets = triplets[np.isfinite(corners).all(axis=1) & ~is_filler]
    targets = PhotoBoxes(predictions.target_boxes[triplets], benchmark.photos(triplets))
    true_targets = PhotoBoxes(truth.positives.target_boxes, truth.positives.photos)
    _check("target", targets, predictions.triplet_scores[triplets], true_targets, sizes)


def _check(
    kind: str,
    boxes: PhotoBoxes,
    scores: Float[np.ndarray, " n"],
    true: PhotoBoxes,
    sizes: Int[np.ndarray, "photos 4"],
) -> None:
    if not len(scores):
        return
    ranked = boxes.at(np.lexsort((-scores, boxes.photos)))
    ranks = np.arange(len(scores)) - np.searchsorted(ranked.photos, ranked.photos)
    top = ranked.at(ranks < BOXES_PER_PHOTO)
    if fault := _better_reading(top, true, sizes) or _impossibility(boxes, sizes):
        example = [round(corner, 3) for corner in top.corners[0].tolist()]
        raise UserError(f"the {kind} boxes, such as {example}, {fault}. {CURE}")


def _impossibility(boxes: PhotoBoxes, sizes: Int[np.ndarray, "photos 4"]) -> str | None:
    first, last = np.hsplit(boxes.corners, 2)
    if 0 < boxes.corners.max() < 2:
        return "are probably fractions of the photo, from 0 to 1"
    if (share := (last < first).any(axis=1).mean()) > 0.1:
        return f"are probably [x, y, width, height]: {share:.0%} have x2 < x1 or y2 < y1"
    if (share := ((first + last) / 2 > sizes[boxes.photos, :2]).any(axis=1).mean()) > 0.5:
        return f"are probably at another scale: {share:.0%} lie mostly outside their photo"
    return None


def _better_reading(
    boxes: PhotoBoxes, true: PhotoBoxes, sizes: Int[np.ndarray, "photos 4"]
) -> str | None:
    nearest, as_given = most_overlapped(*boxes, *true)
    # Boxes that are merely off to one side would gain from another scale too, but gain less.
    fits, to_beat = [], 0.0
    if (near := as_given > 0).any():
        errors = true.corners[nearest[near]] - boxes.corners[near]
        offset = np.tile(np.median(errors[:, :2] + errors[:, 2:], axis=0) / 2, 2)
        to_beat = most_overlapped(boxes.corners + offset, boxes.photos, *true)[1].mean()
    for name, corners in _readings(boxes, true, sizes[boxes.photos]):
        _, overlap = most_overlapped(corners, boxes.photos, *true)
        if overlap.mean() <= to_beat:
            continue
        gains = (overlap >= MATCH) & (overlap > as_given + 0.1)
        losses = (as_given >= MATCH) & (as_given > overlap + 0.1)
        # A few boxes may come near by chance, so they must fit all but exactly.
        close = 0.6 if len(np.unique(boxes.corners[gains], axis=0)) >= 10 else 0.9
        if gains.mean() > max(0.2, 4 * losses.mean()) and np.median(overlap[gains]) > close:
            fits.append((overlap.mean(), name))
    # The first of those that fit about equally well is the plainest.
    return next(
        (f"fit the labels as {name}" for fit, name in fits if fit > 0.9 * max(fits)[0]), None
    )


def _readings(
    boxes: PhotoBoxes, true: PhotoBoxes, sizes: Int[np.ndarray, "n 4"]
) -> Iterator[tuple[str, Float[np.ndarray, "n 4"]]]:
    """What the numbers may mean instead, and the corners that they would then stand for."""
    corners, (point, extent) = boxes.corners, np.hsplit(boxes.corners, 2)
    yield "[x, y, width, height]", np.c_[point, point + extent]
    yield "[centre x, centre y, width, height]", np.c_[point - extent / 2, point + extent / 2]
    yield "[y1, x1, y2, x2]", corners[:, [1, 0, 3, 2]]
    yield "fractions of the photo, from 0 to 1", corners * sizes
    # A resized photo has a fixed ratio, longer side, shorter side, or width and height.
    for unit in (1, sizes.max(1, keepdims=True), sizes.min(1, keepdims=True), sizes):
        resized = PhotoBoxes(corners * unit, boxes.photos)
        nearest, overlap = most_overlapped(*_without_scale(resized), *_without_scale(true))
        if (alike := overlap >= MATCH).any():
            ratios = _scales(true.at(nearest[alike])) / _scales(resized.at(alike))
            yield "those of a resized photo, at another scale", resized.corners * np.median(ratios)


def _scales(boxes: PhotoBoxes) -> Float[np.ndarray, "n 1"]:
    return boxes.corners[:, 2:].sum(axis=1, keepdims=True).clip(1e-3)


def _without_scale(boxes: PhotoBoxes) -> PhotoBoxes:
    return PhotoBoxes(1000 * boxes.corners / _scales(boxes), boxes.photos)
