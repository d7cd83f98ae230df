"""Tracking by detection: each frame's boxes are assigned to the tracks that best explain them.

As in ByteTrack (Zhang et al., 2022), sure boxes choose first, and faint ones only continue a track.
The cost is a likelihood and not an overlap, as boxes that are a second apart may not touch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from data_pipelines.scene import NONE
from diabolo_jax.video.motion import Coordinates, Motion, coordinates, sizes

Colours = Float[np.ndarray, "boxes channels"]

# Costs, as negative log-likelihoods.
NEW_TRACK, FAINT_BOX = 9.0, 7.0
"""The most that a sure box, and a faint one, may cost a track."""
LEEWAY = 5.0
"""How much more if frames are a second apart, when every filter is vague."""
OTHER_CLASS = 7.0
"""Detectors waver between such as `cup` and `bowl`. A subject's class never changes."""
OTHER_COLOURS = 6.0
UNPROVEN, PROOF_SECONDS = 0.65, 1.0
"""Where several want one box, a new track weighs that much less, until sure boxes prove it."""

EDGE = 0.01
"""The share of the picture within which a box touches its edge."""
CROSSING_SPEED, CROSSING_SECONDS = 0.25, 0.25
"""A box crosses the edge if it has that speed across it, in sizes a second, and is that near."""

SAME_COLOUR, OTHER_COLOUR = 15, 70
"""Mean differences, of 255."""
COLOUR_SECONDS = 1.0
"""How long a track remembers its colours."""
THUMBNAIL = 192
ACROSS, DOWN = np.linspace(0.3, 0.7, 4), np.linspace(0.2, 0.8, 9)
"""Where in a box its colours are sampled, in three bands."""

TRACK = np.dtype(
    [
        ("id", int),
        ("label", int),
        ("seen", float),
        ("hits", int),
        ("proof", float),
        ("is_cut", bool),
        ("colours", float, 9),
        ("motion", float, (len(Motion._fields), 4)),
    ]
)


def _colours_in(photo: Image.Image, boxes: Coordinates) -> Colours:
    """The mean colour of each box's top, middle and bottom."""
    small = np.asarray(photo.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.NEAREST))
    x1, y1, x2, y2 = (boxes / (photo.size * 2)).clip(0, 1).T[..., None] * (THUMBNAIL - 1)
    xs, ys = (x1 + (x2 - x1) * ACROSS).astype(int), (y1 + (y2 - y1) * DOWN).astype(int)
    samples = small.reshape(-1, 3).take(ys[..., None] * THUMBNAIL + xs[:, None], 0)
    return (np.full(12, 1 / 12) @ samples.reshape(-1, 3, 12, 3)).reshape(-1, 9)


class Tracked(NamedTuple):
    ids: Int[np.ndarray, " boxes"]
    """NONE for a box without a track."""
    crossing: Bool[np.ndarray, " boxes"]
    """Whether it is coming into the picture or going out of it."""


class Tracker:
    """For one shot. New tracks take their numbers from `ids`."""

    def __init__(self, is_subject: tuple[bool, ...], ids: Iterator[int]) -> None:
        either = np.logical_or.outer(is_subject, is_subject)
        self._class_costs = np.where(either, np.inf, OTHER_CLASS)
        np.fill_diagonal(self._class_costs, 0)
        self._ids, self._tracks, self._time = ids, np.zeros(0, TRACK), 0.0

    def forget(self, before: float) -> None:
        """Ends the tracks that have not been seen since that time."""
        self._tracks = self._tracks[self._tracks["seen"] >= before]

    def update(
        self,
        time: float,
        photo: Image.Image,
        boxes: Coordinates,
        classes: Int[np.ndarray, " boxes"],
        sure: Bool[np.ndarray, " boxes"],
        wanted: Bool[np.ndarray, " boxes"],
    ) -> Tracked:
        """A `wanted` box that continues no track begins one."""
        tracks, seconds, seen = self._tracks, abs(time - self._time), coordinates(boxes)
        room = np.minimum(boxes[:, :2], photo.size - boxes[:, 2:]) - EDGE * np.array(photo.size)
        new = np.zeros(len(boxes), TRACK)
        new["id"], new["label"], new["seen"], new["hits"] = NONE, classes, time, 1
        new["is_cut"], new["colours"] = (room < 0).any(1), _colours_in(photo, boxes)

        motion = Motion(*tracks["motion"].swapaxes(0, 1)).after(seconds)
        costs = self._costs(motion, seen, new, seconds)
        is_outside = ((motion.position[:, :2] < 0) | (motion.position[:, :2] > photo.size)).any(1)
        costs[is_outside & (tracks["seen"] < self._time)] = np.inf
        weights = 1 - UNPROVEN * np.exp(-tracks["proof"] / PROOF_SECONDS)
        rows, columns = _assign(costs, sure, weights)

        matched = Motion(*(each[rows] for each in motion)).updated(seen[columns])
        tracks["motion"] = np.stack(motion, 1)
        tracks["motion"][rows] = np.stack(matched, 1)
        tracks["seen"][rows], tracks["is_cut"][rows] = time, new["is_cut"][columns]
        tracks["hits"][rows] += 1
        tracks["proof"][rows] += sure[columns] * seconds
        share = np.maximum(1 / tracks["hits"][rows, None], min(0.5, seconds / COLOUR_SECONDS))
        tracks["colours"][rows] += share * (new["colours"][columns] - tracks["colours"][rows])
        new["id"][columns], self._time = tracks["id"][rows], time
        if len(born := np.flatnonzero(wanted & (new["id"] == NONE))):
            new["id"][born] = [next(self._ids) for _ in born]
            new["motion"][born] = np.stack(Motion.at(seen[born]), 1)
            self._tracks = np.concatenate([tracks, new[born]])

        speed, crossing = abs(matched.velocity[:, :2]), new["is_cut"]
        is_fast = speed > CROSSING_SPEED * sizes(matched.position)
        crossing[columns] = (is_fast & (room[columns] < CROSSING_SECONDS * speed)).any(1)
        return Tracked(new["id"], crossing)

    def _costs(
        self, motion: Motion, seen: Coordinates, new: np.ndarray, seconds: float
    ) -> Float[np.ndarray, "tracks boxes"]:
        tracks = self._tracks
        costs = motion.surprise(seen, tracks["is_cut"][:, None] | new["is_cut"])
        costs += self._class_costs[tracks["label"]][:, new["label"]]
        costs -= LEEWAY * min(1, seconds) ** 0.5
        near = np.nonzero(costs < NEW_TRACK)
        difference = abs(tracks["colours"][near[0]] - new["colours"][near[1]]).mean(1)
        costs[near] += np.interp(difference, (SAME_COLOUR, OTHER_COLOUR), (0, OTHER_COLOURS))
        return costs


def _assign(
    costs: Float[np.ndarray, "tracks boxes"],
    sure: Bool[np.ndarray, " boxes"],
    weights: Float[np.ndarray, " tracks"],
) -> Int[np.ndarray, "2 matches"]:
    from scipy.optimize import linear_sum_assignment  # Slow to import, and photos need none.

    matches = []
    for turn, most in ((sure, NEW_TRACK), (~sure, FAINT_BOX)):
        gains = (most - costs).clip(0) * np.outer(weights, turn)
        rows, columns = linear_sum_assignment(gains, maximize=True)
        matches.append(np.array([rows, columns])[:, gains[rows, columns] > 0])
        weights[matches[-1][0]] = 0
    return np.hstack(matches)
