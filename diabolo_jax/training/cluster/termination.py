"""SIGTERM, which schedulers send shortly before they take a machine away."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

GO_ON = "Run the same command to go on."


class Ending(NamedTuple):
    status: int
    message: str


TERMINATED = Ending(128 + signal.SIGTERM, f"Stopped by SIGTERM, with every step saved. {GO_ON}")

_leaving = threading.Lock()


def leave(ending: Ending) -> NoReturn:
    """Ends the process from any thread, whatever the others are busy with or waiting for."""
    with _leaving:
        try:
            print(f"diabolo: {ending.message}", file=sys.stderr, flush=True)
            sys.stdout.flush()
        finally:
            os._exit(ending.status)


class Termination:
    """SIGTERM ends the run at once, unless it is deferred because there are steps to save."""

    def __init__(self, end: Callable[[Ending], object]) -> None:
        self.asked = False
        self._end, self._deferred = end, False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """On a thread: Python's own handlers would wait for a compilation to finish."""
        signals, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        earlier_wakeup = signal.set_wakeup_fd(wakeup.fileno())
        earlier_handler = signal.signal(signal.SIGTERM, lambda *_: None)
        signal.siginterrupt(signal.SIGTERM, False)
        threading.Thread(target=self._listen, args=[signals], daemon=True).start()
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, earlier_handler)
            signal.set_wakeup_fd(earlier_wakeup)
            wakeup.close()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Within it, whoever has something to save watches `asked`."""
        self._deferred = True
        yield
        # An exception skips this: the run is then ending anyway, and says why by itself.
        self._deferred = False
        if self.asked:
            self._end(TERMINATED)

    def _listen(self, signals: socket.socket) -> None:
        with signals:
            while received := signals.recv(16):
                self.asked |= signal.SIGTERM in received
                if self.asked and not self._deferred:
                    self._end(TERMINATED)
