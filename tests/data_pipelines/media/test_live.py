"""Cameras and streams, against a server on loopback."""

import threading
import traceback
from contextlib import closing
from itertools import chain, islice, repeat
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from benchmarks.camera import PASSWORD, http, mjpeg, rtsp, serving
from data_pipelines.errors import UserError
from data_pipelines.media import live
from data_pipelines.media.addresses import check_address, without_secrets
from tests.media import write_video


def grey(level):
    return Image.new("RGB", (64, 48), (level,) * 3)


def test_only_the_newest_is_taken_and_an_error_comes_after_it():
    taken, sent = threading.Event(), threading.Event()

    def items():
        yield 0
        taken.wait()
        yield from range(1, 50)
        sent.set()
        raise KeyError

    newest = live.Newest().of(items())
    assert next(newest) == 0
    taken.set()
    sent.wait()
    assert next(newest) == 49
    with pytest.raises(KeyError):
        next(newest)


@pytest.mark.parametrize(("scheme", "server"), [("http", mjpeg), ("rtsp", rtsp)])
def test_it_reconnects_after_a_stall_a_drop_and_a_refusal(scheme, server, monkeypatch, caplog):
    monkeypatch.setattr(live, "STALL_SECONDS", 0.5)
    connections = iter([[*[grey(50)] * 15, 600], [grey(100)] * 15, [], repeat(grey(150))])
    with serving(server(connections), scheme) as address, closing(live.frames(address)) as frames:
        seen = {}
        for frame in frames:
            seen.setdefault(round(frame.photo().getpixel((0, 0))[0], -1), frame.time)
            if 150 in seen:
                break
    assert [*seen] == [50, 100, 150] and seen[100] > 0.5
    assert caplog.text.count("Reconnecting") == 2 and PASSWORD not in caplog.text


def test_the_frame_that_a_stall_held_back_is_dropped():
    connections = iter([[*[grey(50)] * 25, 1, *[grey(100)] * 25]])
    with serving(rtsp(connections), "rtsp") as address, closing(live.frames(address)) as frames:
        before = 0.0
        for frame in frames:
            if frame.photo().getpixel((0, 0))[0] > 75:
                break
            before = frame.time
    assert frame.time - before > 0.5


def test_a_file_on_a_server_loses_no_frame_and_ends(tmp_path):
    content = write_video(tmp_path / "a.mp4", [grey(n) for n in range(30)]).read_bytes()
    head = f"HTTP/1.0 200 OK\r\nContent-Length: {len(content)}\r\n\r\n".encode()
    with serving(http(lambda: [head, content])) as address:
        assert [x.time for x in islice(live.frames(address), 99)] == [n / 25 for n in range(30)]


@pytest.mark.parametrize(
    ("answer", "message"),
    [(b"404 No\r\n\r\n", "404 Not Found"), (b"200 OK\r\n\r\n<html>", "sends no video")],
)
def test_a_wrong_address_is_refused_without_its_password(answer, message):
    with serving(http(lambda: [b"HTTP/1.0 " + answer])) as address:
        with pytest.raises(UserError, match=message) as raised:
            next(live.frames(address))
        with pytest.raises(UserError, match="401"):
            next(live.frames(address.replace("me:", "you:")))
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_a_camera_gives_rgb_and_is_opened_again_if_it_fails(monkeypatch):
    blue = True, np.full((48, 64, 3), (255, 0, 0), np.uint8)
    reads, released = chain([(False, None), blue, (False, None)], repeat(blue)), []
    capture = SimpleNamespace(read=lambda: next(reads), release=lambda: released.append(1))
    monkeypatch.setattr(live.cv2, "VideoCapture", {3: capture}.get)
    with pytest.raises(UserError, match="camera:3: it is absent"):
        next(live.frames("camera:3"))
    with closing(live.frames("camera:3")) as frames:
        assert {x.photo().getpixel((0, 0)) for x in islice(frames, 3)} == {(0, 0, 255)}
    assert len(released) >= 2


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://me:s3cret@127.0.0.1/cam",
        "rtsp://me:a@s3cret@127.0.0.1/cam",
        "rtsp://me:a/b#s3cret@127.0.0.1/cam",
        "rtsp://127.0.0.1/cam?u=me&p=s3cret",
        "rtsp://127.0.0.1/cam_password=s3cret_channel=1",
    ],
)
def test_an_address_is_shown_without_its_secrets(address):
    assert without_secrets(address) == "rtsp://127.0.0.1/cam"


def test_an_address_whose_host_is_in_doubt_is_refused():
    with pytest.raises(UserError, match="%2F"):
        check_address("rtsp://me:1/b@127.0.0.1/cam")
