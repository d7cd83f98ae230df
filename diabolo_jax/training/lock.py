"""One run at a time in a work folder."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.locks import system_lock
from data_pipelines.storage import in_bucket
from diabolo_jax.files import replacing
from diabolo_jax.training.cluster.hosts import Ending, leave

LOCK = ".lock"
RENEW_SECONDS = 5.0
MISSED_RENEWALS = 8
"""After which the holder of a lease is taken for dead."""
IN_USE = "Another run is using {}. Choose another --workdir."


def lock(workdir: Path, end: Callable[[Ending], object] = leave) -> AbstractContextManager:
    """`end` is called, on another thread, if a second run takes the folder all the same."""
    if in_bucket(workdir):
        return _lease(workdir, end)
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        return system_lock(str(workdir / LOCK), wait=False) or _lease(workdir, end)
    except TimeoutError:
        raise UserError(IN_USE.format(workdir)) from None


@contextmanager
def _lease(workdir: Path, end: Callable[[Ending], object]) -> Iterator[None]:
    """The holder keeps changing a file, so no clocks need agree. filelock's reaches no bucket."""
    name, released = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        with replacing(workdir / LOCK) as file:
            file.write(f"{name} {uuid.uuid4().hex}".encode())

    def keep() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(Exception):  # A write that fails is tried again at the next turn.
                if (holder := _holder(workdir)) and not holder.startswith(name):
                    end(Ending(1, IN_USE.format(workdir)))
                    return
                renew()

    _outwait_holder(workdir)
    renew()
    time.sleep(RENEW_SECONDS / 2)  # Of two runs that start together, the last to write goes on.
    if not _holder(workdir).startswith(name):
        raise UserError(IN_USE.format(workdir))
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        if _holder(workdir).startswith(name):
            (workdir / LOCK).unlink()


def _outwait_holder(workdir: Path) -> None:
    if seen := _holder(workdir):
        seconds = RENEW_SECONDS * MISSED_RENEWALS
        print(f"Waiting {seconds:.0f} s to see if a run still uses {workdir}.", flush=True)
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEW_SECONDS)
            if _holder(workdir) not in (seen, ""):
                raise UserError(IN_USE.format(workdir))


def _holder(workdir: Path) -> str:
    return (workdir / LOCK).read_text() if (workdir / LOCK).exists() else ""
