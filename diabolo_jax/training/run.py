"""A whole run in its work folder: from the records and starting weights to the final scores."""

import importlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
from jax.sharding import Mesh

from data_pipelines import records
from data_pipelines.examples import blank_batch
from data_pipelines.settings import Stream
from diabolo_jax.devices import check_batch, data_mesh
from diabolo_jax.inference.evaluator import Evaluation, Evaluator
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.saved.checkpoints import Checkpoints
from diabolo_jax.saved.description import Description, read_description, write_description
from diabolo_jax.saved.initial import initialise
from diabolo_jax.saved.model import SavedModel
from diabolo_jax.settings import Settings
from diabolo_jax.training import resuming
from diabolo_jax.training.logs import Logs
from diabolo_jax.training.loop import Loop
from diabolo_jax.training.packing import Packing
from diabolo_jax.training.step import State, initial_state, jit_step

Streams = dict[Stream, records.Records]


def train(settings: Settings, workdir: Path) -> None:
    mesh, data = data_mesh(), settings.data
    check_batch(data.batch_interactions + data.batch_coco, mesh)
    with resuming.claim(workdir), Checkpoints(workdir) as checkpoints:
        start = checkpoints.latest or 0
        model, description, streams = (
            _resume(settings, workdir, start) if start else _begin(settings)
        )
        evaluator = Evaluator(model, settings, records.prepare(data, "evaluation"), mesh)
        state = initial_state(model, settings, mesh)
        if start:
            state = checkpoints.restore(start, state)
        write_description(workdir, description)
        step = _compile(model, settings, mesh, state) if start < settings.train.steps else None

        from data_pipelines import pipeline  # Not sooner: see `_compile`.

        with closing(Logs(workdir, start)) as logs:
            evaluate = partial(_evaluate, evaluator, description, workdir, logs)
            if step:
                batches = pipeline.training_batches(streams, data, settings.seed, start)
                state = Loop(settings.train, workdir, mesh, step, evaluate, checkpoints, logs).run(
                    state, batches
                )
            evaluate(state)


def _compile(model: Diabolo, settings: Settings, mesh: Mesh, state: State) -> jax.stages.Compiled:
    print(f"Compiling for {mesh.size} x {mesh.devices.flat[0].device_kind}.", flush=True)
    lowered = jit_step(model, settings, mesh).lower(
        state, blank_batch(model.taxonomy, settings.data)
    )
    with ThreadPoolExecutor(1) as pool:
        # XLA leaves Python idle while it compiles, and TensorFlow takes seconds to import.
        pool.submit(importlib.import_module, "data_pipelines.pipeline")
        return lowered.compile()


def _begin(settings: Settings) -> tuple[Diabolo, Description, Streams]:
    # The starting weights come before the plain stream, whose records can take minutes.
    name, *others = records.training_streams(settings.data)
    first = records.prepare(settings.data, name)
    print(first.summary)
    model, origin, notes = initialise(
        Diabolo(settings.model, first.taxonomy, settings.seed), settings.init
    )
    print("\n".join([f"Starting weights: {origin}", *notes]))
    streams, layout = {name: first} | _prepare(settings, others), Packing.of(model).layout
    return (
        model,
        Description(settings, model.taxonomy, origin, _fingerprints(streams), layout),
        streams,
    )


def _resume(settings: Settings, workdir: Path, step: int) -> tuple[Diabolo, Description, Streams]:
    earlier = read_description(workdir)
    resuming.check_settings(workdir, earlier, settings, step)
    streams = _prepare(settings, records.training_streams(settings.data))
    resuming.check_data(workdir, earlier, _fingerprints(streams))
    print(f"Resuming {workdir} from step {step}.")
    return Diabolo(settings.model, earlier.taxonomy), replace(earlier, settings=settings), streams


def _prepare(settings: Settings, names: Iterable[Stream]) -> Streams:
    return {name: records.prepare(settings.data, name) for name in names}


def _fingerprints(streams: Streams) -> dict[str, str]:
    return {name: stream.fingerprint for name, stream in streams.items()}


def _evaluate(
    evaluator: Evaluator, description: Description, workdir: Path, logs: Logs, state: State
) -> None:
    saved = SavedModel.from_vectors(state.average, description, int(state.step))
    evaluation = evaluator.evaluate(saved)
    logs.plot(saved.step, _headlines(evaluation))
    evaluation.print()
    evaluation.write_json(workdir / "evaluation.json")
    evaluation.write_report(workdir / "report.html", workdir)


def _headlines(evaluation: Evaluation) -> dict[str, float]:
    scores = evaluation.scores
    means = {"agent": scores.agent.mean, "role1": scores.role1.mean, "role2": scores.role2.mean}
    means["detection"] = scores.detection.map if scores.detection else None
    return {f"evaluation/{name}": mean for name, mean in means.items() if mean is not None}
