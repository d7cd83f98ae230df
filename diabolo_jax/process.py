"""Tuning for a process that is ours alone. Importing the library changes none of this."""

import ctypes
import logging
import mmap
import os
import platform
from functools import cache

import platformdirs

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def tune_process() -> None:
    """Call it before JAX is imported. Settings in the user's environment win."""
    compiled = platformdirs.user_cache_path("diabolo") / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(compiled))
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it then raises.
    tune_allocator()


@cache
def tune_allocator() -> None:
    """Or else glibc maps a step's gigabytes of scratch memory anew, in small pages, every time."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    libc.mallopt(M_ARENA_MAX, 1)

    # Grow the heap now, so that it can be marked for huge pages. Untouched, it takes no memory.
    size = ctypes.c_size_t(os.sysconf("SC_PHYS_PAGES") // 2 * mmap.PAGESIZE)
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(start - start % mmap.PAGESIZE), size, mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
