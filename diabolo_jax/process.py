"""Settings for a process that is ours alone. Importing the library changes none of this."""

import ctypes
import gc
import io
import logging
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import platformdirs

MALLOPT = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_MAX_": -4, "MALLOC_ARENA_MAX": -8}
"""glibc's number for the setting that each variable makes."""
MAX_CORES_AN_ARENA = 16


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds the program as Ctrl-C does."""


class _Outlet(io.FileIO):
    """Drops what is written once its reader has gone."""

    is_unread = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            self.is_unread = True
            return len(data)


def outlive_readers() -> None:
    """After `| head` has had enough, a command still has its files to write."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
            stream.flush()
            buffer = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
            eager = stream.line_buffering or stream.write_through
            setattr(
                sys, name, io.TextIOWrapper(buffer, stream.encoding, stream.errors, None, eager)
            )


def stdout_is_unread() -> bool:
    outlet = getattr(sys.stdout.buffer, "raw", None)
    return isinstance(outlet, _Outlet) and outlet.is_unread


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """So that unfinished files are removed. A second SIGTERM ends the process at once."""

    def stop(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def tune_process(training: bool = False) -> None:
    """Call it before JAX is imported. Settings in the user's environment win."""
    compiled = platformdirs.user_cache_path("diabolo") / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(compiled))
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it then raises.
    sys.unraisablehook = partial(_unless_abandoned, sys.unraisablehook)
    gc.set_threshold(100_000)  # Importing and tracing make millions of objects that all live on.
    tune_allocator(training)


def allocator_settings(training: bool = False) -> dict[str, int]:
    """Or else glibc maps a step's gigabytes of scratch memory anew, and faults them in.

    Only the main thread's arena can keep so large a block, so for prediction all threads share it.
    On many cores they would queue for it, and in training they would cut the block up.
    """
    is_shared = not training and (os.cpu_count() or 1) <= MAX_CORES_AN_ARENA
    arenas = {"MALLOC_ARENA_MAX": 1} if is_shared else {}
    return {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_MAX_": 0} | arenas


def tune_allocator(training: bool = False) -> None:
    """Settings in the user's environment win."""
    if platform.libc_ver()[0] == "glibc":
        for name, value in allocator_settings(training).items():
            if name not in os.environ:
                ctypes.CDLL(None).mallopt(MALLOPT[name], value)


def run_on_the_calling_thread() -> None:
    """A CPU's step then has the main thread's arena. Call it before JAX has any array."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)


def release_freed_memory() -> None:
    """Compiling a step leaves gigabytes of it, in pieces too small for the step to use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _unless_abandoned(report: Callable[[Any], object], unraisable: Any) -> None:
    """When one read of a damaged checkpoint fails, Orbax closes its event loop on the others."""
    if str(unraisable.exc_value) != "Event loop is closed":
        report(unraisable)
