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
from diabolo_jax.checkpoints.reading import Checkpoint, read_checkpoint
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import override
from diabolo_jax.inference.evaluator import Evaluator
from diabolo_jax.process import tune_process
from diabolo_jax.settings import Settings


def repeated_split(settings: Settings, copies: int, folder: Path) -> records.Records:
    split = datasets.find(settings.data, "evaluation").read()
    scenes = [replace(scene, id=id) for id, scene in enumerate(list(split.scenes) * copies)]
    source = Source(f"copies-{copies}", (), lambda: replace(split, scenes=scenes))
    with mock.patch.object(datasets, "find", return_value=source):
        return records.prepare(replace(settings.data, records=str(folder)), "evaluation")


def measure(checkpoint: Checkpoint, settings: Settings, split: records.Records) -> None:
    evaluator = Evaluator(checkpoint, settings, split)
    predict, side = evaluator.predictor, settings.data.image_size
    batches = list(pipeline.evaluation_batches(split, side, predict.batch_size))
    jax.device_get(predict(batches[0].images, batches[0].extents))

    start = time.perf_counter()
    for photos in batches:
        jax.block_until_ready(predict(photos.images, photos.extents))
    middle = time.perf_counter()
    evaluator.evaluate()
    model, whole = middle - start, time.perf_counter() - middle
    print(f"{split.count} photos: model {model:.1f} s, evaluate {whole:.1f} s: {whole / model:.2f}")


def main() -> None:
    tune_process()
    (workdir,), overrides = split_overrides(sys.argv[1:])
    checkpoint = read_checkpoint(Path(workdir))
    settings = override(asdict(checkpoint.metadata.settings), overrides)
    with TemporaryDirectory() as scratch:
        for copies in (1, 10):
            measure(checkpoint, settings, repeated_split(settings, copies, Path(scratch)))


if __name__ == "__main__":
    main()
