"""Photos, videos and arrays as one stream of frames, decoded in threads ahead of the model."""

import io
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.entries import PhotoBoxes
from data_pipelines.formats.boxes.reader import NO_BOXES, BoxFile
from data_pipelines.media import photos
from data_pipelines.media.addresses import check_address, is_address, without_secrets
from diabolo_jax.inference.inputs import is_video

Photo: TypeAlias = str | os.PathLike | bytes | IO[bytes] | Image.Image | np.ndarray
"""A file, by its path, its content or open; or pixels."""

T = TypeVar("T")

MAX_THREADS = 8


class Frame(NamedTuple):
    """A photo or frame that has yet to be decoded."""

    decode: Callable[[], Image.Image]
    image: str | None = None
    number: int | None = None
    time: float | None = None
    given: PhotoBoxes | None = None
    shot: int = 0
    keep: bool = False
    """Its result is to have the pixels, though they could be read again."""


def frame_of(photo: Photo, given: PhotoBoxes | None = None) -> Frame:
    """Pixels are copied at once, since a camera's loop may fill the same buffer again."""
    if is_address(photo):
        raise UserError("A camera or a stream goes alone: `detector.stream(address)`.")
    if isinstance(photo, str | os.PathLike):
        file = os.path.expanduser(photo)  # noqa: PTH111 - Path would rewrite the rest of it.
        return Frame(partial(photos.decode_upright, Path(file)), file, given=given)
    with photos.naming_faults(getattr(photo, "name", "the image")):
        content = _read(photo) if hasattr(photo, "read") else photo
        if isinstance(content, bytes | bytearray):
            return Frame(partial(photos.decode_upright, bytes(content)), given=given)
        rgb = photos.upright(photo) if isinstance(photo, Image.Image) else photos.from_array(photo)
        copy = rgb.copy() if rgb is photo else rgb
    return Frame(lambda: copy, given=given)


def frames_in(
    inputs: Iterable[Photo | UserError], every: int, boxes: BoxFile | None, keep: bool = False
) -> Iterator[Frame | UserError]:
    """Videos become their frames. A fault takes the place of what could not be read."""
    in_memory = count()
    for each in inputs:
        if not isinstance(each, str | UserError) and next(in_memory) % every:
            continue
        try:
            if isinstance(each, UserError):
                raise each
            video = isinstance(each, str) and is_video(each) and not is_address(each)
            for frame in _video_frames(str(each), every) if video else [frame_of(each)]:
                key = str(frame.image), frame.number
                given = boxes.entries.get(key, NO_BOXES) if boxes else None
                yield frame._replace(given=given, keep=keep)
        except UserError as fault:
            yield fault


def as_video(images: Iterable[Photo], every: int, fps: float | None) -> Iterator[Frame | UserError]:
    """Images as the frames of one video. Without a rate, they are timed by their arrival."""
    from data_pipelines.media.cuts import Shots

    shots, start = Shots(), None
    for number, image in enumerate(images):
        now = time.monotonic() if fps is None else number / fps
        start = now if start is None else start
        try:
            if isinstance(image, str | os.PathLike):
                raise UserError("`fps` and `live` are for images in memory. Drop them for a path.")
            frame = frame_of(image)
            with photos.naming_faults(f"frame {number}"):
                photo = frame.decode()
        except UserError as fault:
            yield fault
            continue
        shot = shots.number(np.asarray(photo))
        if not number % every:
            yield Frame(photo.copy, None, number, round(now - start, 6), shot=shot)


def newest_frames(source: str | Iterable[Photo], every: int) -> Iterator[Frame | UserError]:
    """Of a camera, a stream or an iterator. Those that come while one is in use are dropped."""
    import scipy.optimize  # noqa: F401 - Or else the first frame would wait for the tracker's import.

    from data_pipelines.media import live

    if not isinstance(source, str):
        return live.Newest[Frame | UserError]().of(as_video(source, every, None))
    check_address(source)
    name, frames = without_secrets(source), live.frames(source, every)
    return (Frame(x.photo, name, x.number, x.time, shot=x.shot) for x in frames)


def prefetch(
    prepare: Callable[[Frame], T], frames: Iterable[Frame | UserError], ahead: int
) -> Iterator[T | UserError]:
    """In order, with no more than `ahead` frames begun before their turn."""

    def attempt(frame: Frame | UserError) -> T | UserError:
        try:
            return frame if isinstance(frame, UserError) else prepare(frame)
        except UserError as fault:
            return fault

    waiting: deque[Future[T | UserError]] = deque()
    pool = ThreadPoolExecutor(min(ahead, MAX_THREADS), "diabolo-decode")
    try:
        for frame in frames:
            waiting.append(pool.submit(attempt, frame))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _video_frames(file: str, every: int) -> Iterator[Frame]:
    from data_pipelines.media import videos  # Photos need no FFmpeg.

    for frame in islice(videos.frames(Path(file)), 0, None, every):
        yield Frame(frame.photo, file, frame.number, frame.time, shot=frame.shot)


def _read(file: Any) -> bytes:
    """From its start, as Pillow does."""
    if isinstance(file, io.TextIOBase):
        raise UserError('it is open as text. Open it with "rb"')
    with suppress(AttributeError, OSError):
        file.seek(0)
    return file.read()
