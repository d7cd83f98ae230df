"""Writing results so that nothing is lost, on this machine or in a bucket."""

import errno
import io
import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from data_pipelines.errors import UserError
from data_pipelines.storage import in_bucket
from diabolo_jax.drafts import Draft

UPLOAD_SECONDS = 30

_only_new: set[Path] = set()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. A link is followed."""
    with naming(path):
        write = _uploading if in_bucket(path) else _streaming if is_stream(path) else _drafting
        with write(path) as file:
            yield file


@contextmanager
def only_new(path: Path) -> Iterator[None]:
    """Within it, `replacing` keeps any file that is at `path`, and raises."""
    _only_new.add(target := path.resolve())
    try:
        yield
    finally:
        _only_new.discard(target)


def is_stream(path: Path) -> bool:
    """A device, a pipe, or a descriptor such as /dev/stdout, even where that leads to a file."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return True
    if path.is_symlink() and is_stream(path.parent / path.readlink()):
        return True
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


def is_stdout(path: Path) -> bool:
    return is_stream(path) and os.path.samestat(path.stat(), os.fstat(1))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns the system's error into a message about `path`."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Make room there, and try again" if is_full else "Name another place"
        raise UserError(f"Cannot write {path}: {error.strerror or error}. {cure}.") from None


@contextmanager
def reporting_stop(path: Path) -> Iterator[None]:
    """Notes on Ctrl-C or SIGTERM what became of `path`."""

    def version() -> int | None:
        return path.stat().st_mtime_ns if os.path.exists(path) else None  # noqa: PTH110

    before = version()
    try:
        yield
    except KeyboardInterrupt as stop:
        state = "is not written" if version() == before else "holds what was finished"
        stop.add_note(f"Stopped. {path} {state}.")
        raise


def write_json(path: Path, content: object) -> None:
    with replacing(path) as file:
        file.write(f"{json.dumps(content, indent=2)}\n".encode())


class GrowingFile:
    """A log. In a bucket nothing can be appended, so there it is uploaded whole now and then."""

    def __init__(self, path: Path, content: bytes = b"") -> None:
        self._path, self._content = path, bytearray(content)
        self._replace()

    def write(self, data: bytes) -> None:
        if in_bucket(self._path):
            self._content += data
            if time.monotonic() > self._replaced + UPLOAD_SECONDS:
                self._replace()
        else:
            with naming(self._path):
                _append(self._path, data)

    def flush(self) -> None:
        """What has been written then outlasts the machine."""
        if in_bucket(self._path):
            return self._replace()
        with naming(self._path), self._path.open("ab") as file:
            os.fsync(file)

    def _replace(self) -> None:
        with replacing(self._path) as file:
            file.write(self._content)
        self._replaced = time.monotonic()


def _append(path: Path, data: bytes) -> None:
    """All of it or none."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(data)
    except BaseException:
        with suppress(OSError):
            os.truncate(path, size)
        raise


@contextmanager
def _uploading(path: Path) -> Iterator[BinaryIO]:
    """A bucket shows an object only once all of it has arrived."""
    file = io.BytesIO()
    yield file
    try:
        path.write_bytes(file.getvalue())
    except Exception as error:  # Each of epath's backends has errors of its own.
        raise UserError(f"Cannot write {path}: {error}. Check your access to it.") from error


@contextmanager
def _streaming(path: Path) -> Iterator[BinaryIO]:
    if is_stdout(path):  # Opened anew, it would write over what is printed.
        sys.stdout.flush()
        yield sys.stdout.buffer
    else:
        with path.open("ab") as file:
            yield file


@contextmanager
def _drafting(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()
    with closing(Draft(target.parent)) as draft:
        with draft.path.open("wb") as file:
            yield file
        draft.publish(target, replace=target not in _only_new)
