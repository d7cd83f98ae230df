"""The page beside a drawn video: a timeline of each subject's events, and a still of each."""

import base64
import math
import os
import sqlite3
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from PIL import Image

from data_pipelines.formats.instances import Box
from data_pipelines.media.photos import encode
from diabolo_jax.files import TemporaryFile, naming
from diabolo_jax.video.events import Event, Key
from diabolo_jax.video.timeline import Ongoing
from diabolo_jax.visualization.drawing import strokes
from diabolo_jax.visualization.drawing.strokes import Colour
from diabolo_jax.visualization.output_folder import OutputFile

STILL = 240, 180
MARGIN = 1.2
BETTER = 1.05
"""How many times as high a score must be for its frame to replace an event's still."""
MOST_TICKS = 8
TICK_SECONDS = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800)


class Page:
    """Events wait in a temporary database, so that a long video takes no more memory."""

    def __init__(self, colours: Mapping[int, Colour]) -> None:
        self._colours, self._seconds = colours, 0.0
        self._stills: dict[Key, tuple[float, bytes]] = {}
        self._store = sqlite3.connect("")
        self._store.row_factory = sqlite3.Row
        self._store.execute(
            "CREATE TABLE events (track, subject, verb, target, start, end, score, still)"
        )

    def add_frame(self, photo: Image.Image, time: float, ongoing: Ongoing) -> None:
        self._seconds = max(self._seconds, time)
        self._stills = {key: x for key, x in self._stills.items() if key in ongoing.scores}
        for key, score in ongoing.scores.items():
            if score > BETTER * self._stills.get(key, (0,))[0]:
                boxes = [ongoing.instances[track].box for track in key[::2] if track is not None]
                self._stills[key] = score, _still(photo, boxes, self._colour(key[0]))

    def add_event(self, event: Event) -> None:
        _, still = self._stills.pop((event.subject_track, event.verb, event.target_track), (0, b""))
        target = "" if event.target is None else f"{event.target} {event.target_track}"
        who, when = (event.subject_track, event.subject), (event.start, event.end)
        row = *who, event.verb, target, *when, event.score, base64.b64encode(still).decode()
        self._store.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def write(self, output: OutputFile, title: str, video: Path) -> None:
        loader = jinja2.PackageLoader(__package__, "")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.filters["clock"] = _clock
        self._store.execute("CREATE INDEX IF NOT EXISTS by_track ON events (track, start)")
        seconds = self._seconds or 1
        hours = 3600 * math.ceil(seconds / MOST_TICKS / 3600)
        step = next((each for each in TICK_SECONDS if each * MOST_TICKS >= seconds), hours)
        pieces = environment.get_template("page.html").generate(
            mark=output.mark,
            title=title,
            video=quote(os.fsencode(video.name)),
            seconds=seconds,
            ticks=np.arange(0, 0.95 * seconds, step).tolist(),
            counts=self._store.execute(
                "SELECT count(*), count(DISTINCT track) FROM events"
            ).fetchone(),
            subjects=self._subjects,
        )
        with naming(output.path), TemporaryFile(output.path.parent) as temporary:
            with temporary.path.open("w", encoding="utf-8", errors="replace") as file:
                file.writelines(pieces)
            output.publish(temporary)

    def close(self) -> None:
        self._store.close()

    def _subjects(self) -> Iterator[dict[str, Any]]:
        """In order of their first events."""
        firsts = (
            "SELECT track, subject, min(start) AS first FROM events GROUP BY 1 ORDER BY first, 1"
        )
        bars = "SELECT rowid, verb, target, start, end FROM events WHERE track = ? ORDER BY 2, 4"
        stills = "SELECT rowid, * FROM events WHERE track = ? ORDER BY start"
        for track, subject, _ in self._store.execute(firsts):
            yield {
                "name": f"{subject} {track}",
                "colour": f"#{bytes(self._colour(track)).hex()}",
                "lanes": _lanes(self._store.execute(bars, [track])),
                "events": self._store.execute(stills, [track]),
            }

    def _colour(self, track: int) -> Colour:
        return self._colours.get(track, strokes.INK)


def _lanes(events: sqlite3.Cursor) -> Iterator[tuple[str, list[sqlite3.Row]]]:
    """One for each verb, and more where its events overlap."""
    for verb, of_verb in groupby(events, itemgetter("verb")):
        lanes: list[list[sqlite3.Row]] = []
        for event in of_verb:
            if free := next((each for each in lanes if each[-1]["end"] < event["start"]), None):
                free.append(event)
            else:
                lanes.append([event])
        yield from ((verb, lane) for lane in lanes)


def _still(photo: Image.Image, boxes: list[Box], colour: Colour) -> bytes:
    """A JPEG of those boxes and what is around them."""
    corners = np.reshape(boxes, (-1, 2))
    low, high = corners.min(0), corners.max(0)
    sides = np.minimum(np.multiply(STILL, (MARGIN * (high - low + 8) / STILL).max()), photo.size)
    origin = ((low + high - sides) / 2).clip(0, photo.size - sides)
    scale = (STILL / sides).min()
    size = tuple(np.ceil(sides * scale).astype(int))
    crop = tuple(np.r_[origin, np.minimum(origin + sides, photo.size)])
    canvas = np.array(photo.resize(size, Image.Resampling.BILINEAR, crop, reducing_gap=2))
    for box in ((corners - origin) * scale).reshape(-1, 4):
        strokes.box(canvas, box, colour, 12)
    return encode(Image.fromarray(canvas), "JPEG", quality=75)


def _clock(seconds: float, decimals: int = 1) -> str:
    minutes, seconds = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    start = f"{hours}:{minutes:02}" if hours else minutes
    return f"{start}:{seconds:0{2 + bool(decimals) + decimals}.{decimals}f}"
