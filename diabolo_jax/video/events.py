"""From each frame's triplets between tracks to events that have a start and an end.

It is a CUSUM test on time. Seconds in which a triplet holds count for its event, and those in which
it does not count against. While its subject is out of sight, nothing counts.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

BEGIN_SECONDS, END_SECONDS = 0.5, 1.0
"""How far one side must lead. It always takes two frames."""
TARGET_UNSEEN = 0.5
"""How much a frame counts against an event if it lacks the target, and the verb too."""
TIE = 1e-5
"""Times are rounded."""

Key = tuple[int, str, int | None]
"""The subject's track, the verb, and the target's track."""


@dataclass(frozen=True)
class Event:
    """One subject does one verb to one target, or to none, from one frame to another."""

    video: str | None
    start: float
    """The `time` of its first frame, in seconds. `end` is that of its last."""
    end: float
    subject: str
    subject_track: int
    verb: str
    target: str | None
    target_track: int | None
    score: float
    """The mean over the frames in which it holds."""


class View(NamedTuple):
    """A track in one frame."""

    label: str
    seconds: float
    """How long the frame counts for."""
    at_edge: bool = False
    """Whether it is coming into the picture or going out of it."""


class Sighting(NamedTuple):
    """A triplet in one frame."""

    score: float
    passes: bool
    """Whether it reaches its threshold. One that does not only keeps an event going."""
    instrument: int | None


@dataclass(slots=True)
class Run:
    """An event that may yet grow, or come to nothing."""

    start: float
    end: float
    subject: str
    target: str | None
    is_assumed: bool
    """It has held from its subject's first frame, so nothing speaks against drawing it."""
    is_event: bool = False
    lead: float = 0.0
    """In seconds: for it until it is an event, and from then on against it."""
    total: float = 0.0
    frames: int = 0
    instrument: int | None = None
    clear_start: float = math.inf
    clear_end: float = -math.inf
    """Its span without the frames, at either end, in which too little of it shows."""

    def count(self, sighting: Sighting | None, time: float, seconds: float, is_clear: bool) -> bool:
        """Returns whether it goes on."""
        if sighting:
            self.total, self.frames = self.total + sighting.score, self.frames + 1
            self.instrument = (
                self.instrument if sighting.instrument is None else sighting.instrument
            )
        if self.is_event:
            step = min(seconds, END_SECONDS / 2)
            self.lead = max(0, self.lead + (-step if sighting else step))
        else:
            step = min(seconds, BEGIN_SECONDS / 2)
            self.lead += -step if not sighting else step if sighting.passes else 0
            if self.lead > BEGIN_SECONDS - TIE:
                self.is_event, self.lead = True, 0
        if sighting and (not self.is_event or self.lead < TIE):
            self.end = time
            if is_clear:
                self.clear_start, self.clear_end = min(self.clear_start, time), time
        return self.lead < END_SECONDS - TIE if self.is_event else self.lead > TIE

    @property
    def span(self) -> tuple[float, float]:
        is_mostly_clear = self.clear_end - self.clear_start > (self.end - self.start) / 2
        return (self.clear_start, self.clear_end) if is_mostly_clear else (self.start, self.end)

    @property
    def is_shown(self) -> bool:
        return self.lead < END_SECONDS * 0.6 if self.is_event else self.is_assumed


class Events:
    """For one shot."""

    def __init__(self, video: str | None) -> None:
        self._video = video
        self.runs: dict[Key, Run] = {}
        self._first_seen: dict[int, float] = {}
        self._last_seen: dict[int, float] = {}

    def forget(self, before: float) -> list[Event]:
        """Ends the events of the tracks that have not been seen since that time."""
        gone = {track for track, time in self._last_seen.items() if time < before}
        for track in gone:
            del self._first_seen[track], self._last_seen[track]
        return self._end([key for key in self.runs if key[0] in gone or key[2] in gone])

    def update(
        self, time: float, views: Mapping[int, View], sightings: Mapping[Key, Sighting]
    ) -> list[Event]:
        """Takes a frame, with a view of each track that is in sight. Returns what ends."""
        for track in views:
            self._first_seen.setdefault(track, time)
            self._last_seen[track] = time
        # With its target out of sight, a verb seems to have none.
        waiting = {
            (subject, verb, None)
            for (subject, verb, target), run in self.runs.items()
            if run.is_event and target is not None and target not in views
        }
        for key, sighting in sightings.items():
            if sighting.passes and key not in self.runs and key not in waiting:
                subject, _, target = key
                labels = views[subject].label, None if target is None else views[target].label
                self.runs[key] = Run(time, time, *labels, self._first_seen[subject] == time)
        ended, doing = [], {key[:2] for key in sightings}
        for key, run in self.runs.items():
            subject, verb, target = key
            if not (view := views.get(subject)):
                continue
            seconds = view.seconds
            if target is not None and target not in views:
                seconds *= 0 if (subject, verb) in doing else TARGET_UNSEEN
            # A verb without a target is read from the body alone.
            is_clear = target is not None or not view.at_edge
            if not run.count(sightings.get(key), time, seconds, is_clear):
                ended.append(key)
        return self._end(ended)

    def _end(self, keys: list[Key]) -> list[Event]:
        return [
            Event(
                *(self._video, *run.span, run.subject, subject, verb, run.target, target),
                score=round(run.total / run.frames, 4),
            )
            for subject, verb, target in keys
            if (run := self.runs.pop((subject, verb, target))).is_event
        ]
