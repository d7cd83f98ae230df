"""A whole run: from the records and starting weights to the final scores."""

import importlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from data_pipelines.examples import blank_batch
from diabolo_jax.checkpoints.metadata import write_metadata
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.devices import data_mesh, own_rows, replicate
from diabolo_jax.settings import Settings, TrainSettings
from diabolo_jax.training.cluster.hosts import Hosts
from diabolo_jax.training.evaluation_hook import EvaluationHook
from diabolo_jax.training.folder import WorkFolder
from diabolo_jax.training.lock import claim
from diabolo_jax.training.loop import Loop
from diabolo_jax.training.memory import check_fits
from diabolo_jax.training.microbatches import check_batch
from diabolo_jax.training.prefetch import Prefetcher
from diabolo_jax.training.start import Start, find_start
from diabolo_jax.training.step import State, jit_step


def train(settings: Settings, workdir: Path, hosts: Hosts) -> None:
    check_batch(settings, data_mesh())
    with ExitStack() as held:
        if hosts.is_first:
            held.enter_context(claim(workdir, hosts.end))
        start, folder = find_start(settings, workdir, hosts), None
        if hosts.is_first:
            write_metadata(workdir, start.metadata)
            folder = held.enter_context(closing(WorkFolder(workdir, start.state)))
        _train_and_assess(start, hosts, folder)


def evaluated_steps(settings: TrainSettings, start: int) -> list[int]:
    """`start` is among them if it is due: the run may have been stopped while it was evaluated."""
    every, last = settings.eval_every, settings.steps
    return [*(step for step in range(every, last, every or last) if step >= max(start, 1)), last]


def _train_and_assess(start: Start, hosts: Hosts, folder: WorkFolder | None) -> None:
    settings, mesh = start.metadata.settings, data_mesh()
    assessor, state, first = (
        EvaluationHook(start, hosts, folder),
        start.state,
        int(start.state.step),
    )
    if first < settings.train.steps:
        if folder:
            print(f"Compiling for {mesh.size} x {mesh.devices.flat[0].device_kind}.", flush=True)
        state = replicate(state, mesh)
        take_step, feed = _compile(start, state, mesh), _feed(start, mesh)
        loop = Loop(settings.train, mesh, take_step, feed, hosts, folder, first)
    for step in evaluated_steps(settings.train, first):
        if step > first:
            state = loop.run(state, until=step)
        assessor.evaluate(jax.tree.map(np.array, state.frozen | state.ema), step)


def _compile(start: Start, state: State, mesh: Mesh) -> jax.stages.Compiled:
    model, settings = start.model, start.metadata.settings
    batch = jax.eval_shape(lambda batch: batch, blank_batch(model.taxonomy, settings.data))
    lowered = jit_step(model, Packing(start.metadata.layout), settings, mesh).lower(state, batch)
    with ThreadPoolExecutor(1) as pool:
        # XLA leaves Python idle while it compiles, and TensorFlow takes seconds to import.
        pool.submit(importlib.import_module, "data_pipelines.pipeline")
        compiled = lowered.compile()
    check_fits(compiled, settings, mesh)
    return compiled


def _feed(start: Start, mesh: Mesh) -> Prefetcher:
    from data_pipelines import pipeline  # Not sooner: see `_compile`.

    settings, first = start.metadata.settings, int(start.state.step)
    images = settings.data.batch_interactions + settings.data.batch_coco
    rows = own_rows(images, mesh)
    shares = pipeline.training_batches(start.streams, settings.data, settings.seed, first, rows)
    return Prefetcher(itertools.islice(shares, settings.train.steps - first), images, mesh)
