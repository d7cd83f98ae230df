"""Keeps the next batches ready on the devices."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import Mesh

from data_pipelines.errors import UserError
from diabolo_jax.devices import on_cpu, shard


class Prefetcher:
    """`batches` hold this host's rows alone."""

    def __init__(self, batches: Iterator[Any], mesh: Mesh) -> None:
        self.ahead = 0 if on_cpu(mesh) else 1
        """Steps queued behind the running one. On a CPU they would only take memory."""
        self.waited = 0.0
        self.error: UserError | None = None
        """Why there are no more. Those that are ready last until every host has heard of it."""
        self._batches = (shard(batch, mesh) for batch in batches)
        if on_cpu(mesh):
            # A step that waits for its batch runs on another thread, and maps its memory anew.
            self._batches = (jax.block_until_ready(batch) for batch in self._batches)
        self.ready: deque[Any] = deque()
        for _ in range(1 + self.ahead):
            self.fetch()
        if self.error:
            raise self.error
        self.batch_size = len(jax.tree.leaves(self.ready[0])[0])

    def fetch(self) -> None:
        asked = time.perf_counter()
        try:
            if (batch := next(self._batches, None)) is not None:
                self.ready.append(batch)
        except UserError as error:
            self.error = error
        self.waited += time.perf_counter() - asked
