"""Gives a stream's frames their tracks, and finds the events in them."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.inference.result import Result
from diabolo_jax.video.events import Event
from diabolo_jax.video.timeline import Timeline


def with_tracks(
    results: Iterable[Result | UserError],
    taxonomy: Taxonomy,
    on_event: Callable[[Event], object],
    first_tracks: dict[str | None, int],
) -> Iterator[Result | UserError]:
    """An event is told before the first result that it is known to be over at.

    However the stream ends, the events in progress end with it.
    `first_tracks` has the videos in which lower numbers are taken.
    """
    timeline, video, number = Timeline(None, taxonomy), None, math.inf
    untold: deque[Event] = deque()

    def tell(events: list[Event]) -> None:
        untold.extend(events)
        while untold:
            on_event(untold.popleft())

    try:
        for result in results:
            if isinstance(result, Result):
                if result.image != video or (result.frame or 0) <= number:
                    tell(timeline.end())
                    timeline = Timeline(result.image, taxonomy, first_tracks.get(result.image, 1))
                video, number = result.image, result.frame or 0
                tell(_track(result, timeline))
            yield result
    finally:
        tell(timeline.end())


def _track(result: Result, timeline: Timeline) -> list[Event]:
    if result.candidates is None:
        return []
    given = [each.track for each in result.instances]
    tracks, ended = timeline.add(
        result.time or 0.0, result.shot, result.photo(), result.candidates, given
    )
    pairs = zip(result.instances, tracks, strict=True)
    result.instances = tuple(replace(each, track=track) for each, track in pairs)
    result.candidates, result.ongoing = None, timeline.ongoing
    return ended
