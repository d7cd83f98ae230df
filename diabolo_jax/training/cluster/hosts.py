"""What a run asks of its hosts, and how a single one answers. `Cluster` answers for several."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, TypeVar

T = TypeVar("T")


class Ending(NamedTuple):
    status: int
    message: str


GO_ON = "Run the same command to go on."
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


class Hosts:
    """Every host makes the same calls in the same order. Only the first touches the work folder."""

    index, count = 0, 1
    preempted = False
    """By SIGTERM, which schedulers send shortly before they take a machine away."""
    _deferring = False

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def share(self, total: int) -> range:
        """This host's stretch of that many things."""
        return range(total * self.index // self.count, total * (self.index + 1) // self.count)

    def barrier(self) -> None:
        """Waits for all the others, however long they take."""

    def broadcast(self, value: T | None, kind: type[T]) -> T:
        """The first host's value. What the others give is ignored."""
        assert value is not None
        return value

    def broadcast_arrays(self, tree: T) -> T:
        """The first host's tree of NumPy arrays. The others give any of the same shapes."""
        return tree

    def gather(self, items: list[Any]) -> list[Any]:
        """On the first host, everyone's in turn; on the others, none. Tuples may become lists."""
        return items

    def end(self, ending: Ending) -> NoReturn:
        """Ends every host at once."""
        leave(ending)

    @contextmanager
    def joined(self) -> Iterator[None]:
        """A thread ends the run on SIGTERM: Python's own handlers would wait for a compilation."""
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
    def deferring_preemption(self) -> Iterator[None]:
        """Within it, whoever has steps to save watches `preempted`."""
        self._deferring = True
        yield
        # An exception skips this: the run is then ending anyway, and says why by itself.
        self._deferring = False
        if self.preempted:
            self.end(TERMINATED)

    def _listen(self, signals: socket.socket) -> None:
        with signals:
            while received := signals.recv(16):
                self.preempted |= signal.SIGTERM in received
                if self.preempted and not self._deferring:
                    self.end(TERMINATED)
