"""Cameras and streams, read in a thread that keeps only the newest frame."""

import errno
import logging
import math
import ssl
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import count
from typing import Generic, TypeVar

import av
import cv2
import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.media import photos, videos
from data_pipelines.media.addresses import CAMERA, without_secrets
from data_pipelines.media.cuts import Shots
from data_pipelines.media.display import Display

T = TypeVar("T")

STALL_SECONDS = 5.0
"""A stream that is silent for this long has dropped."""
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
"""Seconds between attempts to reconnect."""
CATCH_UP_SECONDS = 0.2
"""For decoding the frames that piled up while a stream was being opened."""
OPTIONS = {
    "format_whitelist": f"{videos.FORMATS},rtsp,mpjpeg,mjpeg,jpeg_pipe",
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp,udp",
    "max_pixels": str(photos.MAX_PIXELS),
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "100000",  # Microseconds.
    "fpsprobesize": "0",
    "tls_verify": "1",
    "ca_file": ssl.get_default_verify_paths().cafile or "",
}

log = logging.getLogger("diabolo")


class Newest(Generic[T]):
    """A queue of one, in which an item pushes out the one before."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self.is_lossless = False
        """If so, an item waits for the one before to be taken."""
        self.not_before = 0.0
        """Nothing is taken until then, by `time.monotonic`."""
        self._changed, self._is_over = threading.Condition(), False
        self._items: list[T] = []
        self._error: BaseException | None = None

    def of(self, items: Iterable[T]) -> Generator[T, None, None]:
        """At each turn the newest of the items, which a thread reads as fast as they come."""
        reader = threading.Thread(target=self._read, args=[items], name="diabolo-live", daemon=True)
        reader.start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._items or self._is_over)
                    self._changed.wait_for(lambda: False, self.not_before - time.monotonic())
                    taken, self._items = self._items, []
                    self._changed.notify()
                if not taken:
                    break
                yield taken[0]
        finally:
            with self._changed:
                self.closed.set()
                self._changed.notify()
            reader.join(0.5)  # So that a camera is free to be opened again.
        if self._error:
            raise self._error

    def _read(self, items: Iterable[T]) -> None:
        try:
            for item in items:
                with self._changed:
                    while self.is_lossless and self._items and not self.closed.is_set():
                        self._changed.wait()
                    self._items = [item]
                    self._changed.notify()
                if self.closed.is_set():
                    break
        except BaseException as error:  # It is raised again in the thread that takes the items.
            self._error = error
        with self._changed:
            self._is_over = True
            self._changed.notify()


def frames(address: str, every: int = 1) -> Generator[videos.Frame, None, None]:
    """Timed by their arrival. Once a frame has come, it reconnects for ever."""
    newest = Newest[videos.Frame]()
    return newest.of(each for each in _Source(address, newest).frames() if not each.number % every)


class _Source:
    def __init__(self, address: str, newest: Newest) -> None:
        self._address, self._name, self._newest = address, without_secrets(address), newest

    def frames(self) -> Iterator[videos.Frame]:
        numbers, shots, start, pause = count(), Shots(), None, FIRST_PAUSE
        camera = CAMERA.fullmatch(self._address)
        while not self._newest.closed.is_set():
            reason, is_first = "it has ended", True
            try:
                with closing(_camera(int(camera[1])) if camera else self._stream()) as connection:
                    for decoded, display in connection:
                        is_recording = self._newest.is_lossless
                        now = decoded.time or 0 if is_recording else time.monotonic()
                        if start is None:
                            start = now
                        elif is_first:
                            log.warning("%s is back.", self._name)
                        is_first, pause = False, FIRST_PAUSE
                        seconds, shot = round(now - start, 6), shots.number(decoded)
                        yield videos.Frame(next(numbers), seconds, decoded, display, shot)
                if self._newest.is_lossless and start is not None:
                    return
            except (av.FFmpegError, OSError, UserError) as error:
                reason = _reason(error)
            if start is None or self._newest.is_lossless:
                raise UserError(f"Cannot read {self._name}: {reason}.")
            if not is_first:
                log.warning("Lost %s: %s. Reconnecting.", self._name, reason)
            self._newest.closed.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _stream(self) -> Generator[tuple[av.VideoFrame, Display], None, None]:
        options = {key: value for key, value in OPTIONS.items() if value}
        timeout = 2 * STALL_SECONDS, STALL_SECONDS
        with av.open(self._address, options=options, timeout=timeout, **videos.LENIENT) as source:
            # What has a size is a file on a server, which would otherwise be skipped through.
            self._newest.is_lossless = (source.size or 0) > 0
            self._newest.not_before = time.monotonic() + CATCH_UP_SECONDS
            stream, display = videos.picture_of(source), None
            decoder = videos.Decoder(source, stream)
            is_prompt = self._newest.is_lossless or "jpeg" in source.format.name
            for decoded in decoder.decode() if is_prompt else _fresh(decoder.decode()):
                display = display or Display(decoded, stream.sample_aspect_ratio)
                photos.check_size(display.size(decoded))
                yield decoded, display
            if decoder.damaged:
                raise UserError("it has stalled, or is damaged")


def _fresh(decoded: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """FFmpeg holds a frame until the next begins, so the first after a stall is from before it."""
    last, usual = time.monotonic(), math.inf
    for number, frame in enumerate(decoded):
        gap = time.monotonic() - last
        if gap < max(CATCH_UP_SECONDS, 3 * usual):
            yield frame
        last, usual = last + gap, gap if number else math.inf


def _camera(index: int) -> Generator[tuple[av.VideoFrame, Display], None, None]:
    """Through OpenCV, which numbers cameras on every system."""
    capture = cv2.VideoCapture(index)
    try:
        while (read := capture.read())[0]:
            frame = av.VideoFrame.from_ndarray(np.asarray(read[1][..., ::-1], np.uint8), "rgb24")
            yield frame, Display(frame)
    finally:
        capture.release()
    raise UserError("it is absent, busy, or closed to this program")


def _reason(error: Exception) -> str:
    """Not in the error's own words, which hold the whole address."""
    if isinstance(error, av.ExitError):
        return "it does not answer"
    if isinstance(error, av.InvalidDataError | av.ArgumentError):
        return "it is no RTSP, MJPEG or other video stream. Playlists and photos are not read"
    if isinstance(error, EOFError) or getattr(error, "errno", None) == errno.EIO:
        return "its host is unknown or has a certificate that is not trusted, or it sends no video"
    return getattr(error, "strerror", None) or str(error)
