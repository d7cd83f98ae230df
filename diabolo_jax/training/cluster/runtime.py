"""JAX's distributed runtime. Whatever we need of it that is not public is used here alone."""

import ctypes
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
from jax._src import distributed, xla_bridge
from jax._src.lib import _jax
from jax.extend.backend import register_backend_factory

from data_pipelines.errors import UserError
from diabolo_jax.training.cluster.place import Place

JOIN_SECONDS = 300
SILENCE_SECONDS = 60
"""After which a host that sends no heartbeat is lost. JAX sends them whatever Python is doing."""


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


def start_devices() -> tuple[int, int]:
    """Gives this host's index, on TPUs not always the one that it joined with, and the count."""
    if jax.process_count() > 1 and jax.default_backend() != "tpu":
        # Only the first host writes to the cache. On CPUs, its cached step does not keep in step
        # with the others' fresh ones; on GPUs they would wait for it to tune the step with them.
        jax.config.update("jax_enable_compilation_cache", False)
    return jax.process_index(), jax.process_count()


def is_coordinator() -> bool:
    return distributed.global_state.process_id == 0


@contextmanager
def on_abort(last_words: Callable[[], object]) -> Iterator[None]:
    """JAX aborts the process when it loses a host, sooner than Python's own handlers can run."""
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: last_words())
    ctypes.CDLL(None).signal(signal.SIGABRT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGABRT, signal.SIG_DFL)
