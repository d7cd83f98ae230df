"""One run at a time in a work folder."""

import itertools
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
from diabolo_jax.training.cluster.termination import Ending, leave

LOCK = ".lock"
RENEW_SECONDS = 5.0
MISSED_RENEWALS = 8
"""After which the holder of a lease is taken for dead."""


def claim(workdir: Path, end: Callable[[Ending], object] = leave) -> AbstractContextManager:
    """`end` is called, on another thread, if a second run takes the folder all the same."""
    lease = Lease(workdir / LOCK, end).held()
    if in_bucket(workdir):
        return lease
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        return system_lock(str(workdir / LOCK), wait=False) or lease
    except TimeoutError:
        raise _in_use(workdir) from None


class Lease:
    """Where there are no locks, the holder keeps changing a file. No clocks need agree."""

    def __init__(self, path: Path, end: Callable[[Ending], object]) -> None:
        self._path, self._end = path, end
        self._name, self._renewals = uuid.uuid4().hex, itertools.count()
        self._released = threading.Event()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._outwait_holder()
        self._renew()
        # Of two runs that start together, the one that wrote last goes on.
        time.sleep(RENEW_SECONDS / 2)
        if not self._is_ours():
            raise _in_use(self._path.parent)
        keeper = threading.Thread(target=self._keep, daemon=True)
        keeper.start()
        try:
            yield
        finally:
            self._released.set()
            keeper.join()
            if self._is_ours():
                self._path.unlink()

    def _outwait_holder(self) -> None:
        if not (seen := self._read()):
            return
        seconds = RENEW_SECONDS * MISSED_RENEWALS
        print(
            f"Waiting {seconds:.0f} s to see if a run still uses {self._path.parent}.", flush=True
        )
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEW_SECONDS)
            if self._read() not in (seen, ""):
                raise _in_use(self._path.parent)

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # A write that fails is tried again at the next turn.
                if self._read() and not self._is_ours():
                    self._end(Ending(1, str(_in_use(self._path.parent))))
                    return
                self._renew()

    def _renew(self) -> None:
        with replacing(self._path) as file:
            file.write(f"{self._name} {next(self._renewals):09}".encode())

    def _read(self) -> str:
        return self._path.read_text() if self._path.exists() else ""

    def _is_ours(self) -> bool:
        return self._read().startswith(self._name)


def _in_use(workdir: Path) -> UserError:
    return UserError(f"Another run is using {workdir}. Choose another --workdir.")
