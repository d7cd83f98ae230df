"""Finds the photos and videos that paths stand for."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from PIL import Image

from data_pipelines.errors import UserError
from diabolo_jax.visualization.output_folder import is_made_here

# fmt: off
VIDEO_SUFFIXES = frozenset({
    ".3gp", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4",
    ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv",
})
# fmt: on
NO_PHOTOS = ("BUFR", "EPS", "GRIB", "HDF5", "WMF")
"""Pillow knows these formats, but needs another program to decode them."""


def is_video(path: str | Path) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def is_media(path: str | Path) -> bool:
    """Whether the name is that of a photo or a video."""
    return is_video(path) or Path(path).suffix.lower() in _photo_suffixes()


def find_files(path: Path) -> Iterator[str | UserError]:
    """A file itself, or what is in a folder and those below it, in order of name."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it may not look.
        missing = UserError(f"Cannot read {path}: there is no such file or folder.")
        yield str(path) if os.path.lexists(path) else missing
        return
    empty = True
    for found in _walk(path):
        empty = False
        yield found
    if empty:
        yield UserError(f"{path} holds no photos or videos.")


def _walk(folder: Path) -> Iterator[str | UserError]:
    """Passes over hidden names, links to folders, and the pictures of an earlier run."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except OSError as error:
        yield UserError(f"Cannot read {folder}: {error.strerror}.")
        return
    for name in names:
        path = folder / name
        if os.path.isdir(path):  # noqa: PTH112
            yield from () if path.is_symlink() else _walk(path)
        elif is_media(path) and not is_made_here(path):
            yield str(path)


@cache
def _photo_suffixes() -> frozenset[str]:
    known = Image.registered_extensions()
    opened = {suffix for suffix, name in known.items() if name in Image.OPEN.keys() - NO_PHOTOS}
    return frozenset(opened | {".heic", ".heif", ".hif", ".mpo"})
