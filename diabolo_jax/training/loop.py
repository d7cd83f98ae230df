"""The training loop: it takes steps, and logs, saves and evaluates between them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import jax
from jax.sharding import Mesh
from tqdm import tqdm

from data_pipelines.batch import Batch
from data_pipelines.errors import UserError
from diabolo_jax.devices import by_image
from diabolo_jax.saved.checkpoints import Checkpoints
from diabolo_jax.settings import TrainSettings
from diabolo_jax.training.logs import Logs
from diabolo_jax.training.step import Metrics, State

MAX_SKIPPED = 10
"""Steps in a row without a finite loss, after which the run stops."""

PROFILE_AFTER, PROFILED_STEPS = 2, 3


class Stopwatch:
    """Throughput, and the share of the time spent waiting for data, since it was last read."""

    def __init__(self) -> None:
        self.since, self.images, self.waited = time.perf_counter(), 0, 0.0

    def read(self) -> dict[str, float]:
        elapsed = time.perf_counter() - self.since
        return {"images_per_second": self.images / elapsed, "data_wait": self.waited / elapsed}


@dataclass
class Loop:
    settings: TrainSettings
    workdir: Path
    mesh: Mesh
    take_step: Callable[[State, Batch], tuple[State, Metrics]]
    evaluate: Callable[[State], object]
    checkpoints: Checkpoints
    logs: Logs

    def run(self, state: State, batches: Iterator[Batch]) -> State:
        start, last = int(state.step), self.settings.steps
        batch, watch = jax.device_put(next(batches), by_image(self.mesh)), Stopwatch()
        with tqdm(initial=start, total=last, unit="step", smoothing=0.05, disable=None) as progress:
            for step in range(start + 1, last + 1):
                self._profile(step - start - 1, last - start)
                state, metrics = self.take_step(state, batch)
                # The devices are busy with that step while the next batch is fetched.
                asked = time.perf_counter()
                batch = jax.device_put(next(batches), by_image(self.mesh))
                watch.waited += time.perf_counter() - asked
                watch.images += len(batch.images)
                self._check(state, step)
                progress.update()
                if step == 1 or self._due(step, self.settings.log_every):
                    self._log(step, metrics, watch, progress)
                    watch = Stopwatch()
                # While steps are being skipped, a save would only push a good one out.
                if self._due(step, self.settings.checkpoint_every) and (
                    step == last or not state.skipped
                ):
                    self.checkpoints.save(step, state)
                if step < last and self._due(step, self.settings.eval_every):
                    self.evaluate(state)
        self._profile(last - start, last - start)
        return state

    def _due(self, step: int, every: int) -> bool:
        return step == self.settings.steps or (every > 0 and step % every == 0)

    def _check(self, state: State, step: int) -> None:
        self.checkpoints.check()
        if int(state.skipped) >= min(MAX_SKIPPED, self.settings.steps):
            raise UserError(
                f"The loss has not been finite since step {step - int(state.skipped) + 1}, so "
                "the run stops. No such step changed the weights or the checkpoints. Lower "
                "train.learning_rate or set train.precision=float32, in a new --workdir."
            )

    def _log(self, step: int, metrics: Metrics, watch: Stopwatch, progress: tqdm) -> None:
        values = {name: float(value) for name, value in jax.device_get(metrics).items()}
        self.logs.write(step, {**values, "devices": self.mesh.size, **watch.read()})
        progress.set_postfix_str(f"loss {values['loss']:.3f}", refresh=False)
        if progress.disable:
            print(f"Step {step} of {self.settings.steps}: loss {values['loss']:.3f}", flush=True)

    def _profile(self, done: int, total: int) -> None:
        """Trace a few steps, once compilation is over."""
        first = max(0, min(PROFILE_AFTER, total - PROFILED_STEPS))
        if self.settings.profile and done == first:
            jax.profiler.start_trace(str(self.workdir / "tensorboard"))
        if self.settings.profile and done == min(first + PROFILED_STEPS, total):
            jax.profiler.stop_trace()
