"""Follows one video: its frames' candidates go in, and tracks and events come out."""

import math
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.video.events import Event, Events, Key, Sighting, View
from diabolo_jax.video.tracker import Tracker

FAINT = 0.6
"""The share of a threshold that is enough to keep a track or an event going."""
PATIENCE_SECONDS, PATIENCE_FRAMES = 2.0, 2.5
"""A track ends once it has been out of sight for longer than both."""
OVERLAP, OVERLAP_WEIGHT = 0.4, 0.35
"""A model mixes up the verbs of subjects that overlap by that much, so such frames count less."""
FIRST_FRAME_SECONDS = 0.04
"""The length of a video's first frame, which nothing tells."""

Row = tuple[int, int, int, int, float]
"""Subject, verb, target, instrument and score. NONE stands for no instance."""


class Candidates(NamedTuple):
    """What reaches `FAINT` of the thresholds in a frame. The result's instances come first."""

    boxes: Float[np.ndarray, "boxes 4"]
    classes: Int[np.ndarray, " boxes"]
    passing: Bool[np.ndarray, " boxes"]
    rows: list[Row]
    thresholds: list[float]
    """Of each verb."""


class Ongoing(NamedTuple):
    """The state of a video at one frame, which is steadier than that frame's result."""

    instances: dict[int, Instance]
    """Those in sight, however faint, by track."""
    interactions: list[Interaction]
    """The events in progress, between tracks."""
    scores: dict[Key, float]
    """In this frame, of those and of all that may yet become events."""


class Timeline:
    def __init__(self, video: str | None, taxonomy: Taxonomy, first_track: int = 1) -> None:
        self._taxonomy, self._verbs = taxonomy, list(taxonomy.verb_indices)
        self._tracker = Tracker(taxonomy.is_subject, count(first_track))
        self._events = Events(video)
        self._shot: object = None
        self._time, self._interval = -math.inf, math.inf

    def add(
        self,
        time: float,
        shot: int,
        photo: Image.Image,
        candidates: Candidates,
        given: list[int | None],
    ) -> tuple[list[int], list[Event]]:
        """The tracks of the result's instances, some of them `given`, and the events that end."""
        interval = time - self._time
        is_cut = (shot, photo.size) != self._shot or interval < 0
        # One long interval, as when a stream stalls, is no reason for more patience.
        patience = max(PATIENCE_SECONDS, PATIENCE_FRAMES * min(interval, self._interval))
        ended = self.end() if is_cut else self._forget(time - patience)
        self._shot, self._time = (shot, photo.size), time
        self._interval = interval if interval > 0 else math.inf

        boxes, classes, passing, rows, thresholds = candidates
        tracks = np.full(len(boxes), NONE)
        tracks[: len(given)] = [NONE if track is None else track for track in given]
        ours = np.flatnonzero(tracks == NONE)
        tracks[ours], crossing = self._tracker.update(
            time, photo, boxes[ours], classes[ours], passing[ours], ours < len(given)
        )

        self._boxes, ids = boxes, tracks.tolist()
        self._places = {track: at for at, track in enumerate(ids) if track != NONE}
        names = [self._taxonomy.classes[label] for label in classes.tolist()]
        track_at = {at: track for track, at in self._places.items()}
        self._sightings: dict[Key, Sighting] = {
            (ids[subject], self._verbs[verb], track_at.get(target)): Sighting(
                score, score >= thresholds[verb], track_at.get(instrument)
            )
            for subject, verb, target, instrument, score in rows
            if subject in track_at and (target == NONE or target in track_at)
        }
        weights = _weights(boxes, passing & np.take(self._taxonomy.is_subject, classes))
        seconds = (FIRST_FRAME_SECONDS if is_cut else interval) * weights
        at_edge = np.zeros(len(boxes), bool)
        at_edge[ours] = crossing & (not is_cut)
        views = zip(ids, names, seconds.tolist(), at_edge.tolist(), strict=True)
        self._views = {track: View(*view) for track, *view in views if track != NONE}
        ended += self._events.update(time, self._views, self._sightings)
        return ids[: len(given)], ended

    def ongoing(self) -> Ongoing:
        """At the frame that was added last."""
        boxes, runs = self._boxes.tolist(), self._events.runs
        return Ongoing(
            {
                track: Instance(tuple(boxes[at]), self._views[track].label, track=track)
                for track, at in self._places.items()
            },
            [Interaction(*key, run.instrument) for key, run in runs.items() if run.is_shown],
            {key: self._sightings[key].score if key in self._sightings else 0 for key in runs},
        )

    def end(self) -> list[Event]:
        """Ends every track and event."""
        return self._forget(math.inf)

    def _forget(self, before: float) -> list[Event]:
        self._tracker.forget(before)
        return self._events.forget(before)


def _weights(
    boxes: Float[np.ndarray, "boxes 4"], is_subject: Bool[np.ndarray, " boxes"]
) -> Float[np.ndarray, " boxes"]:
    """How much the frame counts for each box."""
    (x1, y1, x2, y2), (left, top, right, bottom) = boxes.T[..., None], boxes[is_subject].T
    width = np.maximum(np.minimum(x2, right) - np.maximum(x1, left), 0)
    height = np.maximum(np.minimum(y2, bottom) - np.maximum(y1, top), 0)
    shares = width * height / np.maximum((x2 - x1) * (y2 - y1), 1)
    shares[is_subject, np.arange(len(left))] = 0
    return np.interp(shares.max(1, initial=0), (0, OVERLAP), (1, OVERLAP_WEIGHT))
