"""A whole run: from the records and starting weights to the final scores."""

import importlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from diabolo_jax.checkpoints.metadata import write_metadata
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.devices import data_mesh, own_rows, replicate
from diabolo_jax.settings import Settings, TrainSettings
from diabolo_jax.training.cluster.hosts import Hosts
from diabolo_jax.training.evaluation_hook import EvaluationHook
from diabolo_jax.training.folder import WorkFolder
from diabolo_jax.training.inputs import Pixels, training_inputs
from diabolo_jax.training.lock import lock
from diabolo_jax.training.loop import Loop
from diabolo_jax.training.memory import check_fits
from diabolo_jax.training.microbatches import check_batch
from diabolo_jax.training.start import Start, find_start
from diabolo_jax.training.step import State, jit_step


def train(settings: Settings, workdir: Path, hosts: Hosts) -> None:
    mesh = data_mesh()
    check_batch(settings, mesh)
    with ExitStack() as held:
        if hosts.is_first:
            held.enter_context(lock(workdir, hosts.end))
        start, folder = find_start(settings, workdir, hosts), None
        if hosts.is_first:
            write_metadata(workdir, start.metadata)
            folder = held.enter_context(closing(WorkFolder(workdir, start.state)))
        inputs = training_inputs(start.model, start.metadata.settings, start.streams)
        hook = EvaluationHook(start, inputs, hosts, folder)
        state, first = start.state, int(start.state.step)
        if first < start.metadata.settings.train.steps:
            state = replicate(state, mesh)
            loop = _compile_loop(start, inputs, state, mesh, hosts, folder)
        for step in evaluated_steps(start.metadata.settings.train, first):
            if step > first:
                state = loop.run(state, until=step)
            hook.evaluate(jax.tree.map(np.array, state.frozen | state.ema), step)


def evaluated_steps(settings: TrainSettings, start: int) -> list[int]:
    """`start` is among them if it is due: the run may have been stopped while it was evaluated."""
    every, last = settings.eval_every, settings.steps
    return [*(step for step in range(every, last, every or last) if step >= max(start, 1)), last]


def _compile_loop(
    start: Start, inputs: Pixels, state: State, mesh: Mesh, hosts: Hosts, folder: WorkFolder | None
) -> Loop:
    if folder:
        print(f"Compiling for {mesh.size} x {mesh.devices.flat[0].device_kind}.", flush=True)
    settings, first = start.metadata.settings, int(start.state.step)
    shapes = inputs.shapes()
    step = jit_step(
        start.model, Packing(start.metadata.layout), settings, mesh, inputs.loss_function
    )
    lowered = step.lower(state, shapes)
    with ThreadPoolExecutor(1) as pool:
        # XLA leaves Python idle while it compiles, and TensorFlow takes seconds to import.
        pool.submit(importlib.import_module, "data_pipelines.pipeline")
        compiled = lowered.compile()
    check_fits(compiled, settings, mesh)
    batches = inputs.batches(first, own_rows(len(shapes.labels.boxes), mesh))
    batches = itertools.islice(batches, settings.train.steps - first)
    return Loop(settings.train, mesh, compiled, batches, hosts, folder, first)
