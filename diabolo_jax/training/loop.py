"""The training loop: it takes steps, and logs and saves between them."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Bool, Int
from tqdm import tqdm

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.devices import local_mesh, replicate, replicated, shard
from diabolo_jax.models.weights import Module, with_weights
from diabolo_jax.settings import Settings, TrainSettings
from diabolo_jax.training.cluster.hosts import GO_ON, TERMINATED, Hosts
from diabolo_jax.training.folder import WorkFolder
from diabolo_jax.training.logs import TENSORBOARD
from diabolo_jax.training.prefetch import Prefetcher
from diabolo_jax.training.step import LossFunction, Metrics, State, initial_state, jit_step

MAX_SKIPPED = 10
"""Steps in a row without a finite loss, after which the run stops."""

PROFILE_AFTER, PROFILED_STEPS = 2, 3

Poll = tuple[Int[Array, ""], Bool[Array, ""]]
"""The skipped steps, and whether to stop. Every host reads them, and so acts at the same step."""


class Loop:
    """`folder` is None on every host but the first."""

    def __init__(
        self,
        settings: TrainSettings,
        mesh: Mesh,
        take_step: Callable[[State, Any], tuple[State, Metrics]],
        batches: Iterator[Any],
        hosts: Hosts,
        folder: WorkFolder | None,
        start: int,
    ) -> None:
        self.settings, self.mesh, self.take_step = settings, mesh, take_step
        self.hosts, self.folder, self.step = hosts, folder, start
        self.prefetcher, self._poll = Prefetcher(batches, mesh), _poller(mesh)
        self._unread: deque[tuple[int, Metrics, Poll]] = deque()
        self._skipped, self._stopping = 0, False
        steps = range(start + 1, settings.steps + 1) if settings.profile else range(0)
        self._profiled = steps[: PROFILE_AFTER + PROFILED_STEPS][-PROFILED_STEPS:]

    def run(self, state: State, until: int) -> State:
        """Trains up to that step, or until some host has to stop, and waits for it to be saved."""
        self.hosts.barrier()
        self._logged = self.step, time.perf_counter(), self.prefetcher.waited
        with self.hosts.deferring_preemption():
            with self._progress_bar() as self._progress:
                while self.step < until and not self._stopping:
                    state = self._advance(state)
                    self._save_if_due(state, until)
            if self.folder:
                self.folder.checkpoints.wait()
            self.hosts.barrier()
            if self._stopping:
                self._stop()
        return state

    def _advance(self, state: State) -> State:
        self.step += 1
        if self.folder and self.step in self._profiled[:1]:
            jax.profiler.start_trace(str(self.folder.path / TENSORBOARD))
        state, metrics = self.take_step(state, self.prefetcher.ready.popleft())
        # The devices are busy with that step while a batch is fetched and earlier steps are read.
        self.prefetcher.fetch()
        has_to_stop = self.hosts.preempted or self.prefetcher.error is not None
        self._unread.append((self.step, metrics, self._poll(state, has_to_stop)))
        self._read(leaving=self.prefetcher.ahead)
        if self.folder and self.step in self._profiled[-1:]:
            jax.block_until_ready(state)
            jax.profiler.stop_trace()
        return state

    def _save_if_due(self, state: State, until: int) -> None:
        is_due = self.step == until or self._due(self.step, self.settings.checkpoint_every)
        if is_due or self._stopping:
            self._read(leaving=0)
            # While steps are being skipped, a save that can wait would only push a good one out.
            if self.folder and (self._stopping or self.step == until or not self._skipped):
                self.folder.save(state)
        elif self.folder:
            self.folder.checkpoints.check()

    def _read(self, leaving: int) -> None:
        """Waits for all but the latest steps."""
        while len(self._unread) > leaving:
            step, metrics, (skipped, stopping) = self._unread.popleft()
            self._skipped, self._stopping = int(skipped), self._stopping or bool(stopping)
            if self._skipped >= min(MAX_SKIPPED, self.settings.steps):
                raise UserError(
                    f"The loss has not been finite since step {step - self._skipped + 1}, so "
                    "the run stops. No such step changed the weights or the checkpoints. Lower "
                    "train.learning_rate or set train.precision=float32, in a new --workdir."
                )
            self._progress.update()
            if self.folder and (step == 1 or self._due(step, self.settings.log_every)):
                self._log(self.folder, step, metrics)

    def _due(self, step: int, every: int) -> bool:
        return step == self.settings.steps or (every > 0 and step % every == 0)

    def _log(self, folder: WorkFolder, step: int, metrics: Metrics) -> None:
        values = {name: float(value) for name, value in jax.device_get(metrics).items()}
        now = step, time.perf_counter(), self.prefetcher.waited
        (steps, seconds, waited), self._logged = np.subtract(now, self._logged), now
        values["devices"] = self.mesh.size
        values["images_per_second"] = steps * self.prefetcher.batch_size / seconds
        folder.logs.write(step, values | {"data_wait": waited / seconds})
        self._progress.set_postfix_str(f"loss {values['loss']:.3f}", refresh=False)
        if self._progress.disable:
            print(f"Step {step} of {self.settings.steps}: loss {values['loss']:.3f}", flush=True)

    def _progress_bar(self) -> tqdm:
        hidden, last = None if self.folder else True, self.settings.steps
        return tqdm(initial=self.step, total=last, unit="step", smoothing=0.05, disable=hidden)

    def _stop(self) -> NoReturn:
        if self.prefetcher.error:
            raise UserError(f"{self.prefetcher.error}\nThe run is saved at step {self.step}.")
        self.hosts.barrier()  # A host with such an error never comes, and ends the run instead.
        print(f"diabolo: Saved step {self.step} after SIGTERM. {GO_ON}", file=sys.stderr)
        raise SystemExit(TERMINATED.status)


def fitter(
    model: Module, settings: Settings, loss_function: LossFunction
) -> Callable[[Module, Iterator[Any]], Module]:
    """Runs the loop on this host, without a work folder, and gives the model with its EMA.

    It compiles once, for any model of the same shapes.
    """
    mesh, packing, train = local_mesh(), Packing.of(model), settings.train
    step = jit_step(model, packing, settings, mesh, loss_function)

    def fit(model: Module, batches: Iterator[Any]) -> Module:
        state = replicate(initial_state(model, packing, settings), mesh)
        state = Loop(train, mesh, step, batches, Hosts(), None, 0).run(state, train.steps)
        return with_weights(model, packing.unpack(jax.device_get(state.ema), np))

    return fit


def fit(
    model: Module, settings: Settings, batches: Iterator[Any], loss_function: LossFunction
) -> Module:
    return fitter(model, settings, loss_function)(model, batches)


def _poller(mesh: Mesh) -> Callable[[State, bool], Poll]:
    """Each device votes for its host, so that the hosts agree without waiting for each other."""
    votes = [shard(np.full(len(mesh.local_devices), vote), mesh) for vote in (False, True)]

    def count(skipped: Int[Array, ""], votes: Bool[Array, " devices"]) -> Poll:
        return skipped.copy(), votes.any()  # A copy, because the next step consumes the state.

    counted = jax.jit(count, out_shardings=replicated(mesh))
    return lambda state, has_to_stop: counted(state.skipped, votes[has_to_stop])
