"""Which edition of the data a folder of records holds, and removing those that are superseded."""

import fcntl
import hashlib
import os
import shutil
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from data_pipelines.datasets import of_source
from data_pipelines.datasets.source import Source
from data_pipelines.manifest import FORMAT, MANIFEST, TRUTH
from data_pipelines.settings import DataSettings
from data_pipelines.storage import in_bucket

NOTE = "edition.json"
"""Whoever reads the folder's records holds a shared lock on it."""
SHEET = "labels.jpg"

_READERS = "datasets", "formats", "media", "builder.py", "photo_hashes.py", "scene.py"
READER_CODE = [
    path
    for path in sorted(Path(__file__).parent.rglob("*.py"))
    if path.relative_to(Path(__file__).parent).parts[0] in _READERS
]
"""All that decides which photos and labels go into records."""


@dataclass(frozen=True)
class Edition:
    place: str
    """The user's label file, or a benchmark's root."""
    part: str
    """What is read from there. All sides of a label file are one part, and go stale together."""
    stamp: str
    """Changes with the reader, a label file's content, or the size or date of a folder's file."""

    @classmethod
    def of(cls, source: Source, settings: DataSettings) -> "Edition":
        stamp = hashlib.sha256(f"{FORMAT} {source.state()}".encode())
        for path in (*READER_CODE, *source.inputs):
            if path.is_dir():
                stamp.update(repr(sorted(_listing(path))).encode())
            elif path.exists():
                with path.open("rb") as file:
                    stamp.update(hashlib.file_digest(file, "sha256").digest())
        dataset = of_source(source.name)
        is_own = dataset.is_label_file
        place = Path(settings.labels if is_own else settings.root).expanduser().absolute()
        part = (settings.photos, settings.taxonomy) if is_own else (source.name, settings.labels)
        # Synthetic scenes come from no place, and a name that is not UTF-8 must still fit in JSON.
        named = "" if dataset.is_synthetic else os.fsencode(place).decode("latin-1")
        return cls(named, ascii(part), stamp.hexdigest())

    def supersedes(self, other: "Edition") -> bool:
        return (self.place, self.part) == (other.place, other.part) and self.stamp != other.stamp

    @property
    def is_gone(self) -> bool:
        return bool(self.place) and not Path(os.fsdecode(self.place.encode("latin-1"))).exists()


class Hold:
    """Keeps a folder's records from being removed, for as long as it lives."""

    def __init__(self, folder: os.PathLike) -> None:
        # Where no lock can be taken, `remove_superseded` can take none either.
        with suppress(OSError):
            descriptor = os.open(Path(folder, NOTE), os.O_RDONLY)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)


def note(folder: os.PathLike, edition: Edition) -> None:
    if not in_bucket(folder):
        Path(folder, NOTE).write_bytes(msgspec.json.encode(edition))


def remove_superseded(home: os.PathLike, edition: Edition, also_orphans: bool) -> None:
    """Removes the other editions that nobody holds. Orphans are those whose data is gone."""
    for path in Path(home).glob(f"*/{NOTE}"):
        with suppress(OSError, msgspec.DecodeError):
            other = msgspec.json.decode(path.read_bytes(), type=Edition)
            if edition.supersedes(other) or (also_orphans and other.is_gone):
                _remove(path.parent)


def _remove(folder: Path) -> None:
    """Any file that a user has put there stays."""
    with (folder / NOTE).open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in (folder / MANIFEST, folder / TRUTH, folder / SHEET, Path(f"{folder}.lock")):
            path.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(folder / "tfds")
        (folder / NOTE).unlink()
    folder.rmdir()


def _listing(folder: Path) -> Iterable[tuple[str, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.is_dir(follow_symlinks=False):
                yield from _listing(Path(entry))
