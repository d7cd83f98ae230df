"""Tracking by detection: each frame's boxes are assigned to the tracks that best explain them.

As in ByteTrack (Zhang et al., 2022), sure boxes choose first, and faint ones only continue a track.
The cost is a likelihood and not an overlap, as boxes that are a second apart may not touch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image
from scipy.optimize import linear_sum_assignment

from data_pipelines.scene import NONE
from diabolo_jax.video.motion import Coordinates, Motion, coordinates, sizes

Colours = Float[np.ndarray, "boxes channels"]

# Costs, as negative log-likelihoods.
NEW_TRACK, FAINT_BOX = 14.0, 9.0
"""The most that a sure box, and a faint one, may cost a track."""
OTHER_CLASS = 7.0
"""Detectors waver between such as `cup` and `bowl`. A subject's class never changes."""
OTHER_COLOURS = 8.0
UNPROVEN = 0.3
"""How much less a track of one box weighs where several want the same."""

EDGE = 0.01
"""The share of the picture within which a box touches its edge."""
CROSSING_SPEED, CROSSING_SECONDS = 0.25, 0.25
"""A box crosses the edge if it has that speed across it, in sizes a second, and is that near."""

SAME_COLOUR, OTHER_COLOUR = 15, 70
"""Mean differences, of 255."""
COLOUR_SECONDS = 1.0
"""How long a track remembers its colours."""
THUMBNAIL = 256
ACROSS, DOWN = np.linspace(0.3, 0.7, 4), np.linspace(0.2, 0.8, 9)
"""Where in a box its colours are sampled, in three bands."""

TRACK = np.dtype(
    [
        ("id", int),
        ("label", int),
        ("seen", float),
        ("hits", int),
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
    return small[ys[..., None], xs[:, None]].reshape(-1, 3, 12, 3).mean(2).reshape(-1, 9)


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
        tracks, seen, colours = self._tracks, coordinates(boxes), _colours_in(photo, boxes)
        room = np.minimum(boxes[:, :2], photo.size - boxes[:, 2:]) - EDGE * np.array(photo.size)
        is_cut = (room < 0).any(1)
        motion = Motion(*tracks["motion"].swapaxes(0, 1)).after(time - self._time)
        costs = motion.surprise(seen, tracks["is_cut"][:, None] | is_cut)
        costs += self._class_costs[tracks["label"]][:, classes]
        centres = motion.position[:, :2]
        has_left = ((centres < 0) | (centres > photo.size)).any(1) & (tracks["seen"] < self._time)
        costs[has_left] = np.inf
        near = np.nonzero(costs < NEW_TRACK)
        difference = abs(tracks["colours"][near[0]] - colours[near[1]]).mean(1)
        costs[near] += np.interp(difference, (SAME_COLOUR, OTHER_COLOUR), (0, OTHER_COLOURS))
        rows, columns = _assign(costs, sure, 1 - UNPROVEN / tracks["hits"])

        tracks["motion"] = np.stack(motion, 1)
        matched = Motion(*(each[rows] for each in motion)).updated(seen[columns])
        tracks["motion"][rows], tracks["is_cut"][rows] = np.stack(matched, 1), is_cut[columns]
        tracks["hits"][rows] += 1
        share = np.maximum(1 / tracks["hits"][rows], min(0.5, (time - self._time) / COLOUR_SECONDS))
        tracks["colours"][rows] += share[:, None] * (colours[columns] - tracks["colours"][rows])
        tracks["seen"][rows], self._time = time, time
        ids = np.full(len(boxes), NONE)
        ids[columns] = tracks["id"][rows]

        if len(born := np.flatnonzero(wanted & (ids == NONE))):
            new = np.ones(len(born), TRACK)
            new["id"] = ids[born] = [next(self._ids) for _ in born]
            new["label"], new["seen"], new["colours"] = classes[born], time, colours[born]
            new["motion"], new["is_cut"] = np.stack(Motion.at(seen[born]), 1), is_cut[born]
            self._tracks = np.concatenate([tracks, new])

        speed, crossing = abs(matched.velocity[:, :2]), is_cut.copy()
        is_fast = speed > CROSSING_SPEED * sizes(matched.position)
        crossing[columns] = (is_fast & (room[columns] < CROSSING_SECONDS * speed)).any(1)
        return Tracked(ids, crossing)


def _assign(
    costs: Float[np.ndarray, "tracks boxes"],
    sure: Bool[np.ndarray, " boxes"],
    weights: Float[np.ndarray, " tracks"],
) -> Int[np.ndarray, "2 matches"]:
    matches = []
    for turn, most in ((sure, NEW_TRACK), (~sure, FAINT_BOX)):
        gains = (most - costs).clip(0) * np.outer(weights, turn)
        rows, columns = linear_sum_assignment(gains, maximize=True)
        matches.append(np.array([rows, columns])[:, gains[rows, columns] > 0])
        weights[matches[-1][0]] = 0
    return np.hstack(matches)
