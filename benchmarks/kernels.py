"""What each tuned kernel gains: a D0 step and prediction with its plain form, over all tuned.

python -m benchmarks.kernels [NAME ...]

Each row compiles the step once more, which takes about a minute.
"""

import sys
from collections.abc import Callable
from unittest import mock

import jax

from benchmarks.versus import ours
from benchmarks.versus.workloads import ROWS
from benchmarks.waits import medians
from data_pipelines.datasets.h2o.taxonomy import H2O
from diabolo_jax.inference import predictor
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.ops import (
    activations,
    batch_norm,
    depthwise,
    expansion,
    focal_loss,
    max_pool,
    pointwise,
    split,
    stem,
    top_cells,
)
from diabolo_jax.process import tune_allocator
from diabolo_jax.settings import ModelSettings, Settings

KERNELS = {
    "bias": pointwise.biased_pointwise_conv,
    "batch_norm": batch_norm.normalise_by_batch,
    "depthwise": depthwise.depthwise_conv,
    "focal_loss": focal_loss.focal_loss,
    "expansion": expansion.expand_by_batch,
    "gate": pointwise.gated_pointwise_conv,
    "max_pool": max_pool.max_pool,
    "pointwise": pointwise.pointwise_conv,
    "sigmoid": activations.sigmoid,
    "split": split.split,
    "stem": stem.stem_conv,
    "top_cells": top_cells.top_cells,
}


# The cache of programs goes by the source, and would give every row the tuned one.
@mock.patch.object(predictor, "cached_program", lambda _key, _mesh, lower: lower().compile())
def compiled() -> list[Callable[[], object]]:
    jax.clear_caches()
    settings = Settings(model=ModelSettings("d0"))
    model = Diabolo(settings.model, H2O)
    works = [
        ours.train(ROWS["cpu"]["train_d0"], model, settings)[0],
        ours.predict(ROWS["cpu"]["predict_d0"], model, settings)[0],
    ]
    for work in works:
        work()
    return works


def main() -> None:
    tune_allocator()
    tuned = compiled()
    for name in sys.argv[1:] or KERNELS:
        with mock.patch.object(KERNELS[name], "cpu", KERNELS[name].plain):
            plain = compiled()
        step, plain_step = medians(tuned[0], plain[0], turns=11)
        photo, plain_photo = medians(tuned[1], plain[1], turns=101)
        print(f"{name}: step {plain_step / step:.2f}, prediction {plain_photo / photo:.2f}")


if __name__ == "__main__":
    main()
