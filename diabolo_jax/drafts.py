"""A file that gets its name only once it is whole."""

import errno
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

DESCRIPTORS = Path("/proc/self/fd")
NEW_MODE = 0o666


class Draft:
    """It lies on the filesystem of `folder`, which need not exist yet. Closing it discards it.

    Where Linux can, it has no name at all, so that not even SIGKILL leaves a part behind.
    """

    def __init__(self, folder: Path) -> None:
        folder = next(each for each in (folder, *folder.parents) if each.exists())
        self._hidden = folder / f".{uuid.uuid4().hex}.partial"
        try:
            flags = os.O_TMPFILE if DESCRIPTORS.is_dir() else 0
            self._descriptor = os.open(folder, flags | os.O_WRONLY, NEW_MODE)
            self.path = DESCRIPTORS / str(self._descriptor)
        except (AttributeError, OSError):
            flags = os.O_CREAT | os.O_EXCL
            self._descriptor = os.open(self._hidden, flags | os.O_WRONLY, NEW_MODE)
            self.path = self._hidden

    def publish(self, path: Path, replace: bool) -> None:
        """Without `replace`, raises `FileExistsError` if the name is taken, and may be retried."""
        self.sync()
        with suppress(FileExistsError):  # A file in the folder's place is reported below.
            path.parent.mkdir(parents=True)
        if not self._hidden.exists():
            # Only with a descriptor, which is then ignored, does Python follow the link in /proc.
            os.link(self.path, self._hidden, src_dir_fd=self._descriptor)
        if replace:
            self._take_permissions(path)
        else:
            with suppress(OSError):  # Also where the filesystem has no hard links.
                return os.link(self._hidden, path)
            if os.path.lexists(path):
                raise FileExistsError(errno.EEXIST, "it has appeared meanwhile, and is kept")
        self._hidden.replace(path)

    def sync(self) -> None:
        """A network filesystem may report only here that it is full."""
        os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)
        self._hidden.unlink(missing_ok=True)

    def _take_permissions(self, path: Path) -> None:
        with suppress(OSError):
            shutil.copymode(path, self._hidden)
            earlier = path.stat()
            os.chown(self._hidden, -1, earlier.st_gid)
            os.chown(self._hidden, earlier.st_uid, -1)
