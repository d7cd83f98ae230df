"""Tuning for a process that is ours alone. Importing the library changes none of this."""

import ctypes
import logging
import os
import platform

import platformdirs

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def tune_process() -> None:
    """Call it before JAX is imported. Settings in the user's environment win."""
    cache = platformdirs.user_cache_path("diabolo") / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it then raises.
    keep_freed_memory()


def keep_freed_memory() -> None:
    """Or else glibc maps a step's gigabytes of scratch memory anew, and faults them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)
        mallopt(M_ARENA_MAX, 1)
