"""Several hosts, which wait for each other without a time limit, and so must end together."""

import itertools
import os
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import msgspec
from jax.errors import JaxRuntimeError
from jax.experimental import multihost_utils

from data_pipelines import arrays
from data_pipelines.errors import UserError
from diabolo_jax.training.cluster import runtime
from diabolo_jax.training.cluster.hosts import Hosts, T
from diabolo_jax.training.cluster.place import Place
from diabolo_jax.training.cluster.termination import Ending, leave

FOREVER_MS = 1 << 40
ROLL_CALL_MS = 10_000
END = "diabolo/end"

FINISHED = Ending(0, "")
ALONE = Ending(
    os.EX_TEMPFAIL,
    f"Not every host joined within {runtime.JOIN_SECONDS} s. Check that all were started, and "
    "that they can reach the coordinator.",
)
LOST = Ending(
    os.EX_TEMPFAIL,
    "Lost contact with another host. Run the same command on all of them to go on from the "
    "last checkpoint.",
)


class Cluster(Hosts):
    """A thread on each host waits for the one key that says how the run ends."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self._place, self._ending = place, ALONE
        self._keys = (f"diabolo/{number}" for number in itertools.count())
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    @contextmanager
    def joined(self) -> Iterator[None]:
        with super().joined(), runtime.on_abort(lambda: leave(self._ending)):
            self._client, self._ending = runtime.connect(self._place), LOST
            self._watcher.start()
            try:
                self.index, self.count = runtime.start_devices()
                yield
            except (UserError, OSError) as error:
                self.end(Ending(1, f"host {self.index}: {error}"))
            except KeyboardInterrupt:
                self.end(Ending(130, f"Host {self.index} was interrupted."))
            except Exception:
                self.end(Ending(os.EX_SOFTWARE, f"host {self.index}: {traceback.format_exc()}"))
            finally:
                self._finish()

    def barrier(self) -> None:
        self._client.wait_at_barrier(next(self._keys), FOREVER_MS)

    def broadcast(self, value: T | None, kind: type[T]) -> T:
        key = next(self._keys)
        if self.is_first:
            self._client.key_value_set_bytes(key, msgspec.json.encode(value))
        return msgspec.json.decode(self._wait_for(key), type=kind)

    def broadcast_arrays(self, tree: T) -> T:
        self.barrier()  # Devices do not wait long for each other.
        return multihost_utils.broadcast_one_to_all(tree)

    def gather(self, items: list[Any]) -> list[Any]:
        key = next(self._keys)
        if not self.is_first:
            self._client.key_value_set_bytes(f"{key}/{self.index}", arrays.encode(items))
            return []
        theirs = [arrays.decode(self._wait_for(f"{key}/{i}")) for i in range(1, self.count)]
        self._client.key_value_delete(key)
        return list(itertools.chain(items, *theirs))

    def end(self, ending: Ending) -> NoReturn:
        if self._watcher.is_alive():
            self._announce(ending)
        leave(ending)

    def _finish(self) -> None:
        """Until all have finished, another host may still end the run in its own way."""
        with suppress(JaxRuntimeError):
            self.barrier()
            return self._announce(FINISHED)
        self.end(LOST)

    def _wait_for(self, key: str) -> bytes:
        return self._client.blocking_key_value_get_bytes(key, FOREVER_MS)

    def _announce(self, ending: Ending) -> None:
        with suppress(JaxRuntimeError):  # The first to speak decides.
            self._client.key_value_set_bytes(END, msgspec.json.encode(ending))
        self._watcher.join()

    def _watch(self) -> None:
        with suppress(JaxRuntimeError):
            ending = msgspec.json.decode(self._wait_for(END), type=Ending)
            if ending == FINISHED:
                return
            # Losing a host also shows as an unexpected error, which a roll call tells apart.
            self._ending = LOST if ending.status == os.EX_SOFTWARE else ending
            self._client.wait_at_barrier("diabolo/roll-call", ROLL_CALL_MS)
            self._ending = ending
        if runtime.is_coordinator():
            time.sleep(1)  # JAX aborts whoever outlives it.
        leave(self._ending)
