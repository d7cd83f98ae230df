"""Filesystems that are full, or that lack a feature."""

import errno
import os
import resource
from contextlib import contextmanager


@contextmanager
def room_for(size):
    """No file grows past `size` bytes: a write is cut short, and the next one fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def failing(name):
    def fail(*_, **__):
        raise OSError(number := getattr(errno, name), os.strerror(number))

    return fail
