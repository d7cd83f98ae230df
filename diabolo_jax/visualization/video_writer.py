"""Writes pictures as an MP4 that browsers play, each at its own time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from data_pipelines.errors import UserError
from diabolo_jax.files import TemporaryFile, naming
from diabolo_jax.visualization.output_folder import OutputFile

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

    def __init__(self, output: OutputFile) -> None:
        self._output, self._opened = output, ExitStack()
        self._tick, self._gap = -1, TICKS // NOMINAL_RATE

    def add(self, picture: Image.Image, seconds: float) -> None:
        self._output.check_size(picture, MAX_SIDE)
        # The colours are stored at half size, so an odd side repeats its last pixel.
        odd = (0, picture.height % 2), (0, picture.width % 2), (0, 0)
        tick = max(round(seconds * TICKS), self._tick + 1)
        with self._naming():
            frame = av.VideoFrame.from_ndarray(np.pad(np.asarray(picture), odd, "edge"), "rgb24")
            frame = frame.reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
            if self._tick < 0:
                self._open(frame.width, frame.height)
            else:
                self._gap = tick - self._tick
            frame.pts = self._tick = tick
            frame.time_base = Fraction(1, TICKS)
            self._mux(frame)

    def finish(self) -> None:
        with self._naming():
            self._mux(None)
            self._container.close()
            self._output.publish(self._temporary)

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._opened.close()

    def _open(self, width: int, height: int) -> None:
        self._temporary = self._opened.enter_context(TemporaryFile(self._output.path.parent))
        # With the index at the front, a browser plays the file before it has all of it.
        container = av.open(f"file:{self._temporary.path}", "w", "mp4", {"movflags": "faststart"})
        self._container = self._opened.enter_context(container)
        self._stream = container.add_stream("libx264", NOMINAL_RATE, ENCODING)
        self._stream.metadata["handler_name"] = self._output.mark
        codec = self._stream.codec_context
        codec.width, codec.height = width, height
        self._stream.time_base = codec.time_base = Fraction(1, TICKS)
        codec.pix_fmt, codec.color_range = "yuv420p", ColorRange.MPEG
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._gap  # MP4 takes only the last one's word for it.
            self._container.mux(packet)

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            with naming(self._output.path):
                yield
        except av.FFmpegError as error:
            raise UserError(f"Cannot encode {self._output.path}: {error.strerror}.") from None
