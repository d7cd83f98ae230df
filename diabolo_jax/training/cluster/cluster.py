"""Several hosts, which wait for each other without a time limit, and so must end together.

JAX's public collectives time out, so this takes the barriers and the key-value store of its
distributed runtime. Those are private, and are used in this file alone.
"""

import ctypes
import itertools
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import jax
import msgspec
from jax._src import distributed, xla_bridge
from jax._src.lib import _jax
from jax.errors import JaxRuntimeError
from jax.experimental import multihost_utils
from jax.extend.backend import register_backend_factory

from data_pipelines import arrays
from data_pipelines.errors import UserError
from diabolo_jax.training.cluster.hosts import Ending, Hosts, T, leave
from diabolo_jax.training.cluster.place import Place

JOIN_SECONDS = 300
SILENCE_SECONDS = 60
"""After which a host that sends no heartbeat is lost. JAX sends them whatever Python is doing."""
FOREVER_MS = 1 << 40
ROLL_CALL_MS = 10_000
END = "diabolo/end"

FINISHED = Ending(0, "")
ALONE = Ending(
    os.EX_TEMPFAIL,
    f"Not every host joined within {JOIN_SECONDS} s. Check that all were started, and "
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
        self._place, self._ending = place, ALONE
        self._keys = (f"diabolo/{number}" for number in itertools.count())
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    @contextmanager
    def joined(self) -> Iterator[None]:
        with super().joined(), self._explaining_abort():
            self._client, self._ending = connect(self._place), LOST
            self._watcher.start()
            try:
                # On TPUs, this is not always the index that the host joined with.
                self.index, self.count = jax.process_index(), jax.process_count()
                if self.count > 1 and jax.default_backend() != "tpu":
                    # Only the first host writes to the cache. A CPU's cached step falls out of
                    # step with fresh ones, and GPUs would wait for that host to tune with them.
                    jax.config.update("jax_enable_compilation_cache", False)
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

    @contextmanager
    def _explaining_abort(self) -> Iterator[None]:
        """JAX aborts the process when it loses a host, sooner than Python's handlers can run."""
        handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: leave(self._ending))
        ctypes.CDLL(None).signal(signal.SIGABRT, handler)
        try:
            yield
        finally:
            signal.signal(signal.SIGABRT, signal.SIG_DFL)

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
        if distributed.global_state.process_id == 0:
            time.sleep(1)  # JAX aborts whoever outlives the coordinator.
        leave(self._ending)


def connect(place: Place) -> Any:
    """Joins the cluster, and gives the client of its barriers and key-value store."""
    # That service would take SIGTERM for itself, and answer it only between steps.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            **place._asdict(),
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=SILENCE_SECONDS,
        )
    except ValueError as error:
        raise UserError(
            f"--distributed found no cluster ({error}) Run it on every host of a TPU slice or "
            "under srun, or give --coordinator, --processes and --process."
        ) from error
    client = distributed.global_state.client
    if place.coordinator_bind_address:
        # CPUs would otherwise listen for each other on the address of the machine's name.
        gloo = _jax.make_gloo_tcp_collectives(client, hostname="127.0.0.1")
        register_backend_factory("cpu", partial(xla_bridge.make_cpu_client, gloo))
    return client
