"""Times `diabolo evaluate`, start-up and report aside, against the model's own time.

python -m benchmarks.evaluate WORKDIR [--config.KEY=VALUE ...]
"""

import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import jax

from data_pipelines import datasets, pipeline, records
from data_pipelines.datasets.source import Source
from diabolo_jax.checkpoints.model import LoadedModel, load_model
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import override
from diabolo_jax.devices import data_mesh
from diabolo_jax.inference.evaluator import Evaluator
from diabolo_jax.process import tune_process
from diabolo_jax.settings import Settings


def repeated_split(settings: Settings, copies: int, folder: Path) -> records.Records:
    split = datasets.find(settings.data, "evaluation").read()
    scenes = [replace(scene, id=id) for id, scene in enumerate(list(split.scenes) * copies)]
    source = Source(f"copies-{copies}", (), lambda: replace(split, scenes=scenes))
    with mock.patch.object(datasets, "find", return_value=source):
        return records.prepare(replace(settings.data, records=str(folder)), "evaluation")


def measure(saved: LoadedModel, settings: Settings, split: records.Records) -> None:
    evaluator = Evaluator(saved.model, settings, split, data_mesh())
    batches = list(
        pipeline.evaluation_batches(split, settings.data.image_size, evaluator.batch_size)
    )
    predict = evaluator.predictor(saved.model)
    jax.device_get(predict(batches[0].images, batches[0].extents))

    start = time.perf_counter()
    for photos in batches:
        jax.block_until_ready(predict(photos.images, photos.extents))
    middle = time.perf_counter()
    evaluator.evaluate(saved)
    model, whole = middle - start, time.perf_counter() - middle
    print(f"{split.count} photos: model {model:.1f} s, evaluate {whole:.1f} s: {whole / model:.2f}")


def main() -> None:
    tune_process()
    (workdir,), overrides = split_overrides(sys.argv[1:])
    saved = load_model(Path(workdir))
    settings = override(asdict(saved.metadata.settings), overrides)
    with TemporaryDirectory() as scratch:
        for copies in (1, 10):
            measure(saved, settings, repeated_split(settings, copies, Path(scratch)))


if __name__ == "__main__":
    main()
