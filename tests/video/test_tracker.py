"""Who keeps which number."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageDraw
from scipy.optimize import linear_sum_assignment

from data_pipelines.formats.instances import Instance
from tests.labels import plain_iou
from tests.video.scripted import GREY, cup, follow, frame, person, video


@pytest.mark.parametrize("rate", [1, 2, 10, 30])
def test_a_walker_keeps_one_track_at_any_rate(rate):
    frames = [frame([person(10 + 130 * n / rate)]) for n in range(4 * rate)]
    assert follow(video(frames, rate))[0] == [[1]] * len(frames)


@given(st.integers(0, 1000))
def test_two_who_cross_keep_theirs_at_uneven_times_and_in_any_order(seed):
    rng = random.Random(seed)
    times = np.cumsum([rng.uniform(0.02, 0.2) for _ in range(36)]).tolist()
    places = [[20 + 100 * time, 520 - 100 * time] for time in times]
    seen = [[0] if abs(a - b) < 40 else rng.sample([0, 1], 2) for a, b in places]
    frames = [frame([person(xs[at]) for at in who]) for xs, who in zip(places, seen, strict=True)]
    tracks, _ = follow(video(frames, times=times))
    pairs = {pair for both in zip(seen, tracks, strict=True) for pair in zip(*both, strict=True)}
    assert len(pairs) == 2


def test_colours_tell_apart_two_who_meet_and_turn_back():
    def meeting(gap):
        people, photo = [person(280 - gap), person(280 + gap)], GREY.copy()
        for each, colour in zip(people, ("red", "navy"), strict=True):
            ImageDraw.Draw(photo).rectangle(each.box, colour)
        return frame(people if gap > 30 else [], photo=photo)

    tracks, _ = follow(video([meeting(abs(gap)) for gap in range(-120, 120, 8)]))
    assert tracks[0] == tracks[-1] == [1, 2]


@pytest.mark.parametrize(("gap", "track"), [(1.5, 1), (3, 2)])
def test_a_track_waits_for_a_time_and_not_for_frames(gap, track):
    for times in ([0, 0.1, 0.2, 0.2 + gap], [0, 0.1, *np.linspace(0.2, 0.2 + gap, 100)]):
        frames = [frame([person()])] * 3 + [frame([])] * (len(times) - 4) + [frame([person()])]
        assert follow(video(frames, times=times))[0][-1] == [track]


def test_a_faint_box_continues_a_track_but_begins_none():
    sure, faint = frame([person()]), frame([person(score=0.4), person(400, 0.4)])
    tracks, _ = follow(video([sure, *[faint] * 40, frame([person(), person(400)])]))
    assert tracks == [[1], *[[]] * 40, [1, 2]]


def test_an_object_may_waver_in_class_but_never_becomes_a_subject():
    labels = ["cup", "cup", "bowl", "cup", "person"]
    assert follow(video([frame([cup(label=x)]) for x in labels]))[0] == [[1]] * 4 + [[2]]


def test_nothing_carries_over_a_cut_or_into_the_next_file():
    frames = [frame([person()], stand=1)] * 20
    tracks, events = follow(
        [*video(frames, cut=10), *video(frames, name="b"), *video(frames, name="b")]
    )
    assert tracks[9:11] == [[1], [2]]
    assert [(x.video, x.start, x.end) for x in events] == [
        ("a.mp4", 0, 0.9),
        ("a.mp4", 1, 1.9),
        *[("b", 0, 1.9)] * 2,
    ]


def test_given_boxes_keep_their_tracks_and_all_others_get_one():
    others = [person(300, 0.01), Instance((5, 5, 5, 5), "cup", 1)]
    frames = [frame([person(x, track=70), *others], 1, given=True) for x in (0, 500) * 5]
    tracks, (event,) = follow(video(frames))
    assert (tracks, event.subject_track) == ([[70, 1, 2]] * 10, 70)


@pytest.mark.parametrize("every", [1, 2])
def test_idf1_on_real_detections(shared, every):
    def by_frame(name):
        rows = np.loadtxt(shared / "data/tracks/TUD-Campus" / name, delimiter=",")
        rows[:, 4:6] += rows[:, 2:4]
        return [rows[rows[:, 0] == number] for number in range(1, 72, every)]

    found, truth, together = by_frame("det.txt"), by_frame("gt.txt"), Counter()
    boxes = [[Instance(tuple(x[2:6]), "person", x[6]) for x in rows] for rows in found]
    tracks, _ = follow(video([frame(each, given=True) for each in boxes], 25 / every))
    for ours, ids, true in zip(found, tracks, truth, strict=True):
        for box, track in zip(ours[:, 2:6], ids, strict=True):
            together.update((track, int(x)) for x in true[plain_iou(box, true[:, 2:6]) >= 0.5, 1])
    table = np.zeros(np.max([*together], 0) + 1)
    table[*np.transpose([*together])] = [*together.values()]
    idf1 = 200 * table[linear_sum_assignment(-table)].sum() / sum(map(len, found + truth))
    print(f"IDF1 {idf1:.1f}")
    assert idf1 >= 65
