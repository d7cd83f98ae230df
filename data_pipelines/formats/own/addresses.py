"""Finds on disk the photos that a labelling tool names by its own paths. Nothing is fetched."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

UPLOADS = "/data/upload/"
NO_FILE = "photos whose address names no file (save them as files, and label those)"
MAX_PATH = 4096
ADDRESSES_TRIED = 200


def names_a_file(address: str) -> bool:
    """False for a photo that is embedded as `data:`, and for a malformed address."""
    try:
        return address[:5].lower() != "data:" and 0 < len("/".join(_parts(address))) <= MAX_PATH
    except ValueError:
        return False


def find_photos(addresses: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """A path starts at the tool's root, which an export does not give.

    It is sought in `folders`, above the first of them, and then without its leading folders.
    """
    paths = [_parts(address) for address in addresses]
    tried = paths[:: len(paths) // ADDRESSES_TRIED + 1]
    # One reading serves all the photos, so that a missing one never finds a namesake elsewhere.
    readings = [(root, 0) for root in (*folders, *folders[0].parents)]
    depth = max(map(len, tried), default=0)
    readings += [(root, skipped) for skipped in range(1, depth) for root in folders]
    root, skipped = max(
        readings,
        key=lambda way: sum(is_file(way[0].joinpath(*parts[way[1] :])) for parts in tried),
    )
    return [
        _uploaded(parts, folders) if UPLOADS in f"/{address}" else root.joinpath(*parts[skipped:])
        for address, parts in zip(addresses, paths, strict=True)
    ]


def usual_folders(folder: Path, part: str) -> list[Path]:
    """The photos of a file in `annotations/` are often in a folder named for its part of a set."""
    inner = (f"images/{part}", part, "images")
    return [folder, *(root / name for root in (folder, folder.parent) for name in inner)]


def as_spelt_on_disk(folder: Path, name: str) -> Path:
    """macOS writes an accent apart from its letter, and other systems together with it."""
    if name.isascii():
        return folder / name
    spellings = name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    return next(filter(is_file, (folder / each for each in spellings)), folder / name)


def _parts(address: str) -> tuple[str, ...]:
    path = address
    if "://" in address or address.startswith("/data/"):
        url = urlsplit(address)
        path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    return PurePosixPath(path.replace("\\", "/").lstrip("/")).parts


def _uploaded(parts: tuple[str, ...], folders: Sequence[Path]) -> Path:
    """Label Studio keeps `a.jpg` as `upload/PROJECT/0123abcd-a.jpg` in its media folder."""
    original = re.sub(r"^[0-9a-f]{8}-", "", parts[-1])
    names = (parts[-3:], parts[-1:], (original,))
    places = (folder.joinpath(*name) for name in names for folder in folders)
    return next(filter(is_file, places), folders[0] / original)


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, this does not raise at a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113
