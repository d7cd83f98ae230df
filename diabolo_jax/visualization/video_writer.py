"""Writes pictures as an MP4 that browsers play, each at its own time."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from data_pipelines.errors import UserError
from diabolo_jax.drafts import Draft
from diabolo_jax.files import naming
from diabolo_jax.visualization.output_folder import Place

TICKS = 90_000
"""In a second."""
NOMINAL_RATE = 30
MAX_SIDE = 16_384
ENCODING = {"preset": "veryfast", "crf": "20", "bf": "0"}
"""With B-frames, uneven times give the file a wrong length."""
BT709 = 1
"""H.264's code for that colour matrix, and for its primaries and its transfer."""


class VideoWriter:
    """The video takes its place at `finish`. If it is closed before that, it is discarded."""

    def __init__(self, place: Place) -> None:
        self._place, self._opened = place, ExitStack()
        self._encoder: _Encoder | None = None

    def add(self, picture: Image.Image, seconds: float) -> None:
        self._place.check_size(picture, MAX_SIDE)
        with self._naming():
            self._encoder = self._encoder or self._open()
            self._encoder.add(picture, seconds)

    def finish(self) -> None:
        if self._encoder:
            with self._naming():
                self._encoder.finish()
                self._place.publish(self._draft)

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._opened.close()

    def _open(self) -> "_Encoder":
        self._draft = self._opened.enter_context(closing(Draft(self._place.path.parent)))
        # With the index at the front, a browser plays the file before it has all of it.
        container = av.open(f"file:{self._draft.path}", "w", "mp4", {"movflags": "faststart"})
        return _Encoder(self._opened.enter_context(container), self._place.mark)

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            with naming(self._place.path):
                yield
        except av.FFmpegError as error:
            raise UserError(f"Cannot encode {self._place.path}: {error.strerror}.") from None


class _Encoder:
    def __init__(self, container: OutputContainer, mark: str) -> None:
        self.container = container
        self.stream = stream = container.add_stream("libx264", NOMINAL_RATE, ENCODING)
        stream.metadata["handler_name"] = mark
        self.codec = codec = stream.codec_context
        stream.time_base = codec.time_base = Fraction(1, TICKS)
        codec.pix_fmt, codec.color_range = "yuv420p", ColorRange.MPEG
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        self.tick, self.gap = -1, TICKS // NOMINAL_RATE

    def add(self, picture: Image.Image, seconds: float) -> None:
        # The colours are stored at half size, so an odd side repeats its last pixel.
        odd = (0, picture.height % 2), (0, picture.width % 2), (0, 0)
        frame = av.VideoFrame.from_ndarray(np.pad(np.asarray(picture), odd, "edge"), "rgb24")
        tick = max(round(seconds * TICKS), self.tick + 1)
        if self.tick < 0:
            self.codec.width, self.codec.height = frame.width, frame.height
        else:
            self.gap = tick - self.tick
        frame = frame.reformat(
            format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )
        frame.pts = self.tick = tick
        frame.time_base = Fraction(1, TICKS)
        self._mux(frame)

    def finish(self) -> None:
        self._mux(None)
        self.container.close()

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self.gap  # MP4 takes only the last one's word for it.
            self.container.mux(packet)
