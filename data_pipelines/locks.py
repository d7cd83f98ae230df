"""Locks that a killed process does not go on holding."""

import errno
from contextlib import AbstractContextManager

from filelock import FileLock, SoftFileLease

NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""What Lustre, NFS and FUSE mounts answer where they have no locks."""


def system_lock(path: str, wait: bool) -> AbstractContextManager | None:
    """Takes the lock, or raises `TimeoutError`. None if the filesystem has no `flock`."""
    try:
        return FileLock(path, fallback_to_soft=False).acquire(blocking=wait)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
        return None


def waiting_lock(path: str) -> AbstractContextManager:
    """Waits for the holder. Without `flock` it is a lease, which lapses unless it is renewed."""
    return system_lock(path, wait=True) or SoftFileLease(f"{path}.lease")
