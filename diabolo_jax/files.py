"""Writing results so that nothing is lost, on this machine or in a bucket."""

import errno
import io
import json
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from data_pipelines.errors import UserError
from data_pipelines.storage import in_bucket

DESCRIPTORS = Path("/proc/self/fd")
UPLOAD_SECONDS = 30

_only_new: set[Path] = set()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. A link is followed."""
    with naming(path):
        if in_bucket(path):  # It shows an object only once all of it has arrived.
            yield (content := io.BytesIO())
            try:
                path.write_bytes(content.getvalue())
            except Exception as error:  # Each of epath's backends has errors of its own.
                raise UserError(f"Cannot write {path}: {error}. Check your access to it.") from None
        elif is_stdout(path):  # Opened anew, it would write over what is printed.
            sys.stdout.flush()
            yield sys.stdout.buffer
        elif is_stream(path):
            with path.open("ab") as file:
                yield file
        else:
            target = path.resolve()
            with TemporaryFile(target.parent) as temporary:
                with temporary.path.open("wb") as file:
                    yield file
                temporary.publish(target, replace=target not in _only_new)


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


def write_json(path: Path, content: object) -> None:
    with replacing(path) as file:
        file.write(f"{json.dumps(content, indent=2)}\n".encode())


class TemporaryFile(AbstractContextManager):
    """On the filesystem of `folder`, which need not exist yet. Unless published, it is discarded.

    Where Linux can, it has no name at all, so that not even SIGKILL leaves a part behind.
    """

    def __init__(self, folder: Path) -> None:
        folder = next(each for each in (folder, *folder.parents) if each.exists())
        self._hidden = folder / f".{uuid.uuid4().hex}.partial"
        try:
            flags = os.O_TMPFILE if DESCRIPTORS.is_dir() else 0
            self.descriptor = os.open(folder, flags | os.O_WRONLY, 0o666)
            self.path = DESCRIPTORS / str(self.descriptor)
        except (AttributeError, OSError):
            self.descriptor = os.open(self._hidden, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
            self.path = self._hidden

    def publish(self, path: Path, replace: bool) -> None:
        """Without `replace`, raises `FileExistsError` if the name is taken, and may be retried."""
        os.fsync(self.descriptor)  # A network filesystem may report only here that it is full.
        with suppress(FileExistsError):  # A file in the folder's place is reported below.
            path.parent.mkdir(parents=True)
        if not self._hidden.exists():
            # Only with a descriptor, which is then ignored, does Python follow the link in /proc.
            os.link(self.path, self._hidden, src_dir_fd=self.descriptor)
        if replace:
            with suppress(OSError):
                shutil.copymode(path, self._hidden)
                os.chown(self._hidden, -1, path.stat().st_gid)
                os.chown(self._hidden, path.stat().st_uid, -1)
        else:
            with suppress(OSError):  # Also where the filesystem has no hard links.
                return os.link(self._hidden, path)
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, "it has appeared meanwhile, and is kept")
        self._hidden.replace(path)

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)
        self._hidden.unlink(missing_ok=True)


class GrowingFile:
    """A log. In a bucket nothing can be appended, so there it is uploaded whole now and then."""

    def __init__(self, path: Path, content: bytes = b"") -> None:
        self._path, self._content = path, bytearray(content)
        self._replace()

    def write(self, data: bytes) -> None:
        """All of it or none."""
        if in_bucket(self._path):
            self._content += data
            if time.monotonic() > self._replaced + UPLOAD_SECONDS:
                self._replace()
            return
        with naming(self._path):
            size = self._path.stat().st_size
            try:
                with self._path.open("ab") as file:
                    file.write(data)
            except BaseException:
                with suppress(OSError):
                    os.truncate(self._path, size)
                raise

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
