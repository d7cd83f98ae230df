"""Decodes a video's frames, upright and with their own times."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.media import photos
from data_pipelines.media.cuts import Shots
from data_pipelines.media.display import Display

FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,h264,hevc"
"""FFmpeg also reads playlists, through which a file could name other files, or hosts."""
USUAL_RATE = 25
"""For a bare stream that states neither times nor a rate."""
LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
"""Tags need not be UTF-8, which PyAV allows by itself from version 19."""


class Frame(NamedTuple):
    number: int
    """Counted from 0, in the order of showing."""
    time: float
    """Seconds since the first frame."""
    decoded: av.VideoFrame
    display: Display
    shot: int
    """How many cuts came before it."""

    def photo(self) -> Image.Image:
        """The upright pixels as 8-bit RGB. A frame that is passed over costs no conversion."""
        return self.display.show(self.decoded)


def frames(path: Path) -> Iterator[Frame]:
    """Every frame that can be decoded. After the last, a UserError tells of any that could not."""
    with _open(path) as (container, stream):
        decoder, shots, frame = Decoder(container, stream), Shots(), None
        rate = float(stream.guessed_rate or USUAL_RATE)
        for number, decoded in enumerate(decoder.decode()):
            if not number:
                start, display = decoded.time or 0, Display(decoded, stream.sample_aspect_ratio)
            photos.check_size(display.size(decoded))
            time = number / rate if decoded.pts is None else decoded.time - start
            frame = Frame(number, round(float(time), 6), decoded, display, shots.number(decoded))
            yield frame
        if frame is None:
            raise UserError("none of its frames can be decoded")
        if decoder.damaged or decoder.ended_early():
            raise UserError(
                f"it is cut off or damaged. Only {frame.number + 1:,} frames could be read, "
                f"the last at {frame.time:.2f} s"
            )


def photo_at(path: Path, number: int, time: float) -> Image.Image:
    """A frame that `frames` gave. Where the format can seek exactly, it is found at once."""
    with _open(path) as (container, stream), suppress(av.FFmpegError, StopIteration):
        first = next(container.decode(stream))
        if first.pts is not None and stream.time_base:
            container.seek(first.pts + round(time / stream.time_base), stream=stream)
            found = next(x for x in container.decode(stream) if x.time - first.time > time - 1e-5)
            if found.time - first.time < time + 1e-5:
                return Display(first, stream.sample_aspect_ratio).show(found)
    for frame in frames(path):
        if frame.number == number:
            return frame.photo()
    raise UserError(f"{path} has no frame {number}.")


def count_frames(path: Path) -> int:
    """As the header has it, which may be an estimate, or 0."""
    with _open(path) as (container, stream):
        seconds = (container.duration or 0) / av.time_base
        return stream.frames or round(seconds * (stream.guessed_rate or USUAL_RATE))


def picture_of(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise UserError("it holds no picture")
    if (codec := stream.codec_context) is None:
        raise UserError("its codec is unknown")
    photos.check_size((codec.width or 1, codec.height or 1))
    return stream


@contextmanager
def _open(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    with photos.naming_faults(path), path.open("rb") as file:
        try:
            limits = {"format_whitelist": FORMATS, "max_pixels": str(photos.MAX_PIXELS)}
            container = av.open(file, "r", options=limits, **LENIENT)
        except (av.FFmpegError, OSError):
            raise UserError("it is not a video, or was cut off before its index") from None
        with container:
            stream = picture_of(container)
            stream.codec_context.thread_type = "AUTO"
            yield container, stream


class Decoder:
    """One pass over a file or stream. To FFmpeg, a file that was cut off simply ends."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.container, self.stream = container, stream
        self.damaged = False
        self.reached, self.longest_gap = 0.0, 0.0

    def decode(self) -> Iterator[av.VideoFrame]:
        for packet in self._packets():
            try:
                yield from self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged = True

    def ended_early(self) -> bool:
        """Whether the header promised more than came."""
        name, stream = self.container.format.name, self.stream
        if name.startswith("mov"):
            last = stream.index_entries[-1]
            return last.pos + last.size > (self.container.size or 0)
        promised = (self.container.duration or 0) / av.time_base
        if name == "avi":  # FFmpeg fits an AVI's duration to the size that the file has.
            promised = float(stream.frames * (stream.time_base or 0))
        return self.reached + 1.5 * self.longest_gap < promised

    def _packets(self) -> Iterator[av.Packet | None]:
        """The picture's whole packets, and then None, which empties the decoder."""
        try:
            for packet in self.container.demux():
                self._note_time(packet)
                if packet.size and packet.stream_index == self.stream.index:
                    self.damaged |= packet.is_corrupt
                    if not packet.is_corrupt:
                        yield packet
        except av.FFmpegError:
            self.damaged = True
        yield None

    def _note_time(self, packet: av.Packet) -> None:
        """Sound counts too, since it may outlast the picture."""
        start = packet.dts if packet.pts is None else packet.pts
        if start is not None:
            end = float((start + (packet.duration or 0)) * packet.time_base)
            if self.reached:
                self.longest_gap = max(self.longest_gap, end - self.reached)
            self.reached = max(self.reached, end)
