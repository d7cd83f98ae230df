"""When an event begins and ends, and how it is written."""

import csv
import io
import json
import pickle
from collections import deque
from dataclasses import asdict, replace
from itertools import cycle, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diabolo_jax import Event
from diabolo_jax.inference.tracking import with_tracks
from diabolo_jax.video import table
from diabolo_jax.video.timeline import Timeline
from tests.video.scripted import TAXONOMY, cup, follow, frame, person, spans, video

EVENT = Event("a.mp4", 0.5, 2.0, "person", 1, "hold", "cup", 2, 0.8)


def standing(scores, rate=10):
    return follow(video([frame([person()], stand=score) for score in scores], rate))[1]


def test_an_event_has_its_frames_times_and_their_mean_score():
    scores = [0] * 5 + [0.7, 0.9] * 8 + [0] * 20
    assert follow(video([frame([person(), cup()], hold=x) for x in scores]))[1] == [EVENT]


@given(st.sampled_from([0.2, 1, 2, 10, 25]), st.integers(2, 7), st.integers(13, 27))
def test_one_frame_neither_makes_nor_splits_an_event(rate, outside, inside):
    scores = [0] * 10 + [1] * 20 + [0] * 2
    scores[outside], scores[inside] = 1, 0
    times = pytest.approx((10 / rate, 29 / rate), abs=1e-5)
    assert [(x.start, x.end) for x in standing(scores, rate)] == [times]


@pytest.mark.parametrize("rate", [10, 30])
def test_pauses_and_bursts_are_measured_in_seconds(rate):
    def count(*seconds):
        parts = zip(cycle([1, 0]), seconds)
        return len(standing([x for x, length in parts for _ in range(round(length * rate))], rate))

    assert (count(2, 0.7, 2), count(2, 1.3, 2), count(0, 1, 0.3, 1), count(0, 1, 0.6)) == (
        1,
        2,
        0,
        1,
    )


def test_a_faint_score_keeps_an_event_going_but_begins_none():
    assert spans(standing([0.4] * 30 + [0.6] * 10 + [0.4] * 30 + [0.2] * 30)) == [("stand", 3, 6.9)]


def test_a_hidden_target_neither_ends_its_event_nor_makes_one_without_it():
    seen, hidden = [frame([person(), cup()], hold=1)] * 10, [frame([person()], hold=1)] * 15
    (event,) = follow(video(seen + hidden + seen))[1]
    assert (event.start, event.end, event.target) == (0, 3.4, "cup")


def test_a_posture_leaves_out_the_way_in_and_out_of_the_picture():
    places = [*range(-60, 140, 10), *[140] * 40, *range(140, -70, -10)]
    (event,) = follow(video([frame([]), *(frame([person(x)], stand=1) for x in places)]))[1]
    assert 0.6 < event.start < 1.2 and 6.8 < event.end < 7.4


def test_an_event_is_told_soon_after_it_ends_or_else_when_the_stream_is_closed():
    events, scores = [], [1] * 10 + [0] * 10 + [1] * 100
    frames = video([frame([person()], stand=score) for score in scores])
    results = with_tracks(frames, TAXONOMY, events.append, {})
    deque(islice(results, 30), 0)
    assert spans(events) == [("stand", 0, 0.9)]
    results.close()
    assert spans(events)[1:] == [("stand", 2, 2.9)]


def test_memory_stays_level_as_people_come_and_go():
    visit = [frame([person(), cup()], 1, 1)] * 3 + [frame([])] * 3
    timeline, sizes = Timeline("a.mp4", TAXONOMY, first_track=1000), []
    for each in video(visit * 20, rate=1):
        timeline.add(each.time, 0, each.pixels, each.candidates, [None] * len(each.instances))
        sizes.append(len(pickle.dumps([timeline._events, timeline._tracker._tracks])))
    assert sizes[-6:] == sizes[6:12]


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        *[(x, True) for x in ("=1+1", " +a", "-a", "@a", "\t=a", "\r=a", "007", "1/2", "1e5")],
        *[(x, False) for x in ('a,"b"\nc', "é; ж", "2024.mp4", "a=b")],
    ],
)
def test_a_spreadsheet_takes_text_for_text(text, marked):
    event = replace(EVENT, video=text, verb=text, target=None, target_track=None)
    content = (table.CSV_HEADER + table.csv_row(event)).decode("utf-8-sig")
    header, row = csv.reader(io.StringIO(content, newline=""))
    assert (
        ",".join(header) == "video,start,end,subject,subject_track,verb,target,target_track,score"
    )
    cell = "'" * marked + text
    assert row == [cell, "0.5", "2.0", "person", "1", cell, "", "", "0.8"]
    assert json.loads(table.json_line(event)) == asdict(event)
