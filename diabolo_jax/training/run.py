"""A whole run in its work folder: from the records and starting weights to the final scores."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from etils import epath

from data_pipelines import pipeline, records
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
from diabolo_jax.training.step import State, compile_step, initial_state


def train(settings: Settings, location: str) -> Evaluation:
    workdir, mesh, data = epath.Path(location), data_mesh(), settings.data
    check_batch(data.batch_interactions + data.batch_coco, mesh)
    with Checkpoints(workdir) as checkpoints:
        start = checkpoints.latest or 0
        if start:
            resuming.check_settings(workdir, read_description(workdir), settings, start)
        streams = {name: records.prepare(data, name) for name in records.training_streams(data)}
        if not start:
            print("\n".join(str(stream.summary) for stream in streams.values()))
        model, description = _begin(settings, streams, workdir, resumed=start > 0)
        evaluator = Evaluator(model, settings, records.prepare(data, "evaluation"), mesh)
        state = initial_state(model, settings, mesh)
        if start:
            print(f"Resuming {workdir} from step {start}.")
            state = checkpoints.restore(start, state)
        write_description(workdir, description)

        with closing(Logs(workdir, start)) as logs:

            def evaluate(state: State) -> Evaluation:
                saved = SavedModel.from_vectors(state.average, description, int(state.step))
                evaluation = evaluator.evaluate(saved)
                logs.plot(saved.step, _headlines(evaluation))
                evaluation.print()
                evaluation.write_json(Path(workdir / "evaluation.json"))
                evaluation.write_report(Path(workdir / "report.html"), location)
                return evaluation

            if start < settings.train.steps:
                print(f"Training on {mesh.size} x {mesh.devices.flat[0].device_kind}. Compiling...")
                step = compile_step(model, settings, mesh)
                loop = Loop(settings.train, workdir, mesh, step, evaluate, checkpoints, logs)
                state = loop.run(
                    state, pipeline.training_batches(streams, data, settings.seed, start)
                )
            return evaluate(state)


def _begin(
    settings: Settings, streams: dict[Stream, records.Records], workdir: epath.Path, resumed: bool
) -> tuple[Diabolo, Description]:
    """The model and its description. A resumed run needs no starting weights."""
    model = Diabolo(settings.model, next(iter(streams.values())).taxonomy, settings.seed)
    fingerprints = {str(name): stream.fingerprint for name, stream in streams.items()}
    if resumed:
        earlier = read_description(workdir)
        resuming.check_data(workdir, earlier, fingerprints)
        return model, replace(earlier, settings=settings)
    model, origin, notes = initialise(model, settings.init)
    print("\n".join([f"Starting from {origin}", *notes]))
    layout = Packing.of(model).layout
    return model, Description(settings, model.taxonomy, origin, fingerprints, layout)


def _headlines(evaluation: Evaluation) -> dict[str, float]:
    scores = evaluation.scores
    means = {"agent": scores.agent.mean, "role1": scores.role1.mean, "role2": scores.role2.mean}
    means["detection"] = scores.detection.map if scores.detection else None
    return {f"evaluation/{name}": mean for name, mean in means.items() if mean is not None}
