"""Draws a video's frames so that colours, boxes and tags hold still."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from data_pipelines.formats.instances import Instance, Interaction
from diabolo_jax.video.events import BEGIN_SECONDS
from diabolo_jax.video.timeline import Ongoing
from diabolo_jax.visualization.drawing import PALETTE, Continuity, draw, enlarged

HOLD_SECONDS = 0.3
"""How long a box stays after it was last seen."""
SLACK = 0.02
"""A box follows its instance only once that has moved by this share of its shorter side."""


@dataclass
class _Shown:
    instance: Instance
    since: float
    until: float


class Overlay:
    def __init__(self, subjects: tuple[str, ...]) -> None:
        self._subjects, self._continuity = subjects, Continuity()
        self.colours = self._continuity.colours
        """Of each subject's track. They take turns, so that those seen together differ."""
        self._shown: dict[int, _Shown] = {}
        self._shot, self._cut = -1, 0.0

    def draw(self, photo: Image.Image, time: float, shot: int, ongoing: Ongoing) -> Image.Image:
        if shot != self._shot:
            self._shown, self._shot, self._cut = {}, shot, time
        self._follow(time, ongoing.instances)
        rows = [x for x in ongoing.interactions if {x.subject, x.target} <= {*self._shown, None}]
        involved = {track for x in rows for track in (x.target, x.instrument)}
        tracks = [
            track
            for track, each in self._shown.items()
            if track in self.colours
            or track in involved
            or each.since == self._cut
            or each.until - each.since >= BEGIN_SECONDS
        ]
        place: dict[int | None, int] = {track: at for at, track in enumerate(tracks)}
        interactions = [
            Interaction(place[x.subject], x.verb, place.get(x.target), place.get(x.instrument))
            for x in rows
        ]
        instances = [self._shown[track].instance for track in tracks]
        return draw(enlarged(photo), photo.size, instances, interactions, None, self._continuity)

    def _follow(self, time: float, instances: dict[int, Instance]) -> None:
        for track, instance in instances.items():
            shown, box = self._shown.setdefault(track, _Shown(instance, time, time)), instance.box
            slack = SLACK * min(box[2] - box[0], box[3] - box[1])
            steady = np.clip(shown.instance.box, np.subtract(box, slack), np.add(box, slack))
            shown.instance, shown.until = replace(shown.instance, box=tuple(steady)), time
            if instance.label in self._subjects:
                self.colours.setdefault(track, PALETTE[len(self.colours) % len(PALETTE)])
        self._shown = {key: x for key, x in self._shown.items() if time - x.until <= HOLD_SECONDS}
