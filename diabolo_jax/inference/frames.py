"""Turns files, frames and arrays into the model's squares, in threads that run ahead of it."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.entries import PhotoBoxes
from data_pipelines.formats.boxes.reader import NO_BOXES, BoxFile, in_pixels
from data_pipelines.formats.instances import Instance
from data_pipelines.media import photos
from diabolo_jax.inference.inputs import is_video
from diabolo_jax.inference.result import Result

Photo: TypeAlias = str | os.PathLike | bytes | IO[bytes] | Image.Image | np.ndarray
"""A file, by its path, its content or open; or pixels."""

MOST_THREADS = 8


class Frame(NamedTuple):
    """A photo or frame that has yet to be decoded."""

    decode: Callable[[], Image.Image]
    image: str | None = None
    frame: int | None = None
    time: float | None = None
    given: PhotoBoxes | None = None


class LetterboxedImage(NamedTuple):
    """A shot as the model takes it, and its result with nothing found yet."""

    pixels: photos.Pixels
    extent: photos.Size
    given: list[Instance] | None
    blank: Result


def shot_of(photo: Photo, given: PhotoBoxes | None = None) -> Frame:
    """Pixels are copied at once, since a camera's loop may fill the same buffer again."""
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


def shots_in(
    inputs: Iterable[Photo | UserError], every: int, boxes: BoxFile | None
) -> Iterator[Frame | UserError]:
    """Videos become their frames. A fault takes the place of what could not be read."""
    in_memory = count()
    for each in inputs:
        if not isinstance(each, str | UserError) and next(in_memory) % every:
            continue
        try:
            if isinstance(each, UserError):
                raise each
            is_film = isinstance(each, str) and is_video(each)
            for shot in _frames(str(each), every) if is_film else [shot_of(each)]:
                key = str(shot.image), shot.frame
                yield shot._replace(given=boxes.entries.get(key, NO_BOXES)) if boxes else shot
        except UserError as fault:
            yield fault


def squares(
    shots: Iterable[Frame | UserError], side: int, ahead: int
) -> Iterator[LetterboxedImage | UserError]:
    """In order, with no more than `ahead` shots begun before their turn."""
    waiting: deque[Future[LetterboxedImage | UserError]] = deque()
    pool = ThreadPoolExecutor(min(ahead, MOST_THREADS), "diabolo-decode")
    try:
        for shot in shots:
            waiting.append(pool.submit(_square, shot, side))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _frames(file: str, every: int) -> Iterator[Frame]:
    from data_pipelines.media import videos  # Photos need no FFmpeg.

    for frame in islice(videos.frames(Path(file)), 0, None, every):
        yield Frame(frame.photo, file, frame.number, frame.time)


def _square(shot: Frame | UserError, side: int) -> LetterboxedImage | UserError:
    if isinstance(shot, UserError):
        return shot
    try:
        with photos.naming_faults(shot.image or "the image"):
            photo = shot.decode()
        given = in_pixels(shot.given, shot.image, photo.size) if shot.given else None
    except UserError as fault:
        return fault
    extent, pixels = photos.fit(*photo.size, side), np.empty((side, side, 3), np.uint8)
    photos.paste(photos.resize(photo, extent), pixels)
    is_file = shot.image is not None and shot.frame is None
    blank = Result(shot.image, *photo.size, frame=shot.frame, time=shot.time)
    blank.pixels = None if is_file else photo
    return LetterboxedImage(pixels, extent, given, blank)


def _read(file: Any) -> bytes:
    """From its start, as Pillow does."""
    if isinstance(file, io.TextIOBase):
        raise UserError('it is open as text. Open it with "rb"')
    with suppress(AttributeError, OSError):
        file.seek(0)
    return file.read()
