"""Tracks, events and live sources, through the command and the API, with the stored tiny model."""

import csv
import json
import signal
import threading
from dataclasses import asdict
from itertools import count, islice, repeat
from pathlib import Path

import numpy as np
import pytest

from benchmarks.camera import PASSWORD, mjpeg, serving
from data_pipelines.formats.own.json_lines import read_lines
from data_pipelines.media import videos
from diabolo_jax import UserError
from diabolo_jax.visualization.video_writer import VideoWriter
from tests.cli.test_predict import contents, folder, predict, stop_at  # noqa: F401
from tests.media import detector, scene_photo, write_video

# ruff: noqa: F811

PHOTO = scene_photo()


def clip(name="a.mp4"):
    """A second of one scene, and a cut to a second of another."""
    return write_video(Path(name), [PHOTO] * 25 + [scene_photo(seed=5018)] * 25)


def rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_and_the_api_give_one_row_for_each_event(predict):
    lines, _ = predict(clip(), clip("b.mp4"), "--events=e.csv", "--every=5")
    predict("a.mp4", "b.mp4", "--events=e.jsonl", "--every=5")
    events = [asdict(each) for each in detector().events(".", every=5)]
    assert [*map(json.loads, Path("e.jsonl").read_text().splitlines())] == events
    assert rows("e.csv") == [{k: "" if x is None else str(x) for k, x in e.items()} for e in events]
    assert {(x["start"], x["end"]) for x in events} == {(0, 0.8), (1, 1.8)}
    assert ("a.mp4", "kick", "ball") in {(x["video"], x["verb"], x["target"]) for x in events}
    before, after = ({x["track"] for x in lines[at]["instances"]} for at in (4, 5))
    assert before.isdisjoint(after)


def test_a_video_without_events_has_an_empty_table_but_a_bad_one_keeps_the_old(predict):
    predict(write_video(Path("a.mp4"), [PHOTO]), "--events=e.csv")
    assert rows("e.csv") == []
    Path("e.csv").write_text("old")
    Path("a.mp4").write_text("text")
    predict("a.mp4", "--events=e.csv", "--overwrite", status=1)
    assert Path("e.csv").read_text() == "old"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_keeps_its_events_and_those_in_progress(predict, monkeypatch, stop):
    stop_at(monkeypatch, 40, lambda: signal.raise_signal(stop))
    _, said = predict(clip(), "--every=5", "--events=e.csv", "--draw=out", status=128 + stop)
    assert {(x["start"], x["end"]) for x in rows("e.csv")} == {("0.0", "0.8"), ("1.0", "1.6")}
    assert "e.csv holds what was finished" in said


def test_events_in_progress_come_before_an_interruption():
    def frames():
        yield from repeat(PHOTO, 12)
        raise KeyboardInterrupt

    events = []
    with pytest.raises(KeyboardInterrupt):
        events.extend(detector().events(frames(), fps=5))
    assert "kick" in {each.verb for each in events}


def test_given_tracks_are_kept_and_no_other_box_takes_their_numbers(predict):
    lines, _ = predict(write_video(Path("a.mp4"), [PHOTO] * 3), "--frames=frames")
    Path("labels.jsonl").write_text(json.dumps(lines[0]))
    assert len([*read_lines(Path("labels.jsonl"), Path())]) == 1

    def again(*tracks, status=0):
        boxes = [{"box": [9 * n, 0, 50, 50], "label": "person", **x} for n, x in enumerate(tracks)]
        lines = [{"image": "a.mp4", "frame": n, "instances": boxes[: n + 1]} for n in range(3)]
        Path("boxes.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return predict("a.mp4", "--boxes=boxes.jsonl", status=status)

    lines, _ = again({"track": -1}, {"track": 0}, {"track_id": "1"})
    assert [x["track"] for x in lines[2]["instances"]] == [2, 0, 1]
    assert "two boxes have the track 4" in again({"track": 4}, {"track": 4}, status=1)[1]


def test_images_with_a_rate_are_a_video_and_lose_no_frame():
    results = list(detector().stream(repeat(np.asarray(PHOTO), 9), fps=4, every=2))
    assert [(x.frame, x.time) for x in results] == [(n, n / 4) for n in range(0, 9, 2)]
    assert results[0].instances == results[-1].instances and results[0].instances[0].track == 1
    assert results[0].photo() == PHOTO
    with pytest.raises(UserError, match="fps=N"):
        next(detector().events([PHOTO]))


def test_a_live_result_is_of_the_newest_frame_whatever_the_batch_size(monkeypatch):
    monkeypatch.setattr(detector()._predictor, "batch_size", 8)
    turn, sent = threading.Semaphore(0), threading.Semaphore(0)

    def camera():
        yield PHOTO
        for _ in range(3):
            turn.acquire()
            yield from repeat(PHOTO, 5)
            sent.release()

    numbers = []
    for result in islice(detector().stream(camera(), live=True), 4):
        numbers.append(result.frame)
        turn.release()
        sent.acquire(len(numbers) < 4)
    assert numbers == [0, 5, 10, 15]


def test_a_stream_is_kept_when_it_is_stopped_and_its_password_is_nowhere(predict, monkeypatch):
    add, said = VideoWriter.add, ""

    def stopping(video, *arguments):
        add(video, *arguments)
        if next(drawn) == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(VideoWriter, "add", stopping)
    flags = "--events=e.csv", "--output=a.jsonl", "--draw=out", "--frames=frames", "--overwrite"
    with serving(mjpeg(repeat(repeat(PHOTO)), rate=6)) as address:
        for _ in range(2):
            drawn = count()
            said += predict(address, *flags, status=130)[1]
        for wrong in (["--every=1", address], [f"--draw={address}"], [f"--boxes={address}"]):
            said += predict(write_video(Path("a.mp4"), [PHOTO]), *wrong, status=1)[1]
    assert "kick" in {x["verb"] for x in rows("e.csv")}
    assert rows("e.csv")[0]["video"] == "http://" + address.partition("@")[2].partition("?")[0]
    assert len(Path("a.jsonl").read_text().splitlines()) == 6
    assert [*map(videos.count_frames, Path("out").glob("*.mp4"))] == [6, 6]
    assert ["kick ball" in x.read_text() for x in Path("out").glob("*.html")] == [True] * 2
    assert PASSWORD not in said + str(contents())
    with pytest.raises(UserError) as raised:
        detector()(address)
    assert PASSWORD not in str(raised.value)
