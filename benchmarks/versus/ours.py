"""Our side: H2O's verbs on top of the same detector, through the code that the commands run."""

import statistics
import sys
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from benchmarks.checkpoints import as_checkpoint
from benchmarks.versus import workloads
from benchmarks.versus.worker import serve
from benchmarks.versus.workloads import ROWS, Row
from data_pipelines.batch import Batch
from data_pipelines.datasets.h2o.taxonomy import H2O
from data_pipelines.media import photos
from data_pipelines.scene import NONE
from data_pipelines.training_labels import blank_batch
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.devices import compiler_options, data_mesh, on_cpu, replicated, shard
from diabolo_jax.inference.predictor import Predictor
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import Weights, weights_of, with_weights
from diabolo_jax.process import run_on_the_calling_thread
from diabolo_jax.settings import ModelSettings, Settings
from diabolo_jax.training.memory import check_fits
from diabolo_jax.training.step import initial_state, jit_step

Work = Callable[[], object]
Timed = tuple[Work, Callable[[], jax.stages.Lowered]]
"""The work, and its program, which knows how many bytes it moves."""


def training_batch(row: Row, settings: Settings) -> Batch:
    """Padded as the configs pad it. Each person does three verbs."""
    boxes, classes = workloads.boxes_and_classes(row)
    slots = ((0, 0), (0, settings.data.max_instances - workloads.INSTANCES))
    boxes, classes = np.pad(boxes, (*slots, (0, 0))), np.pad(classes, slots, constant_values=NONE)
    rows = np.full((row.batch, settings.data.max_interactions, 4), NONE, np.int32)
    rows[:, :9, :3] = [(person, verb, 3 + person) for person in range(3) for verb in (0, 7, 18)]
    data = replace(settings.data, batch_interactions=row.batch, batch_coco=0, image_size=row.size)
    labels = blank_batch(H2O, data).labels._replace(
        boxes=boxes, classes=classes, labelled=classes == 0, interactions=rows
    )
    return Batch(workloads.pixels(row.batch, row.size, row.size), labels)


def predict(row: Row, model: Diabolo, settings: Settings) -> Timed:
    return predict_with(Predictor(as_checkpoint(model, settings)), row)


def predict_with(predictor: Predictor, row: Row) -> Timed:
    photo = Image.fromarray(workloads.photo())
    images = workloads.pixels(row.batch, row.size, row.size)
    extent = photos.fit(*photo.size, row.size)
    extents = np.tile(np.array(extent, np.float32), (row.batch, 1))

    def work() -> object:
        if row.batch == 1:
            photos.paste(photos.resize(photo, extent), images[0])
        return jax.device_get(predictor(images, extents))

    return work, lambda: predictor.lower(images, extents)


def train(row: Row, model: Diabolo, settings: Settings) -> Timed:
    mesh, batch = data_mesh(), training_batch(row, settings)
    packing = Packing.of(model)
    state = jax.device_put(initial_state(model, packing, settings), replicated(mesh))
    lowered = jit_step(model, packing, settings, mesh).lower(state, batch)
    step = lowered.compile()
    check_fits(step, settings, mesh)

    def work() -> object:
        nonlocal state
        state, metrics = step(state, jax.block_until_ready(shard(batch, mesh)))
        return float(metrics["loss"])

    return work, lambda: lowered


def forward(row: Row, model: Diabolo, _settings: Settings) -> Timed:
    def outputs(weights: Weights, images: jax.Array) -> object:
        detected, encoded = with_weights(model, weights).encode(images, jnp.zeros((len(images), 2)))
        return detected.raw.class_logits, detected.raw.box_offsets, encoded

    jitted = jax.jit(outputs, compiler_options=compiler_options(data_mesh()))
    arguments = jax.device_put(weights_of(model)), workloads.pixels(row.batch, row.size, row.size)
    return lambda: jax.block_until_ready(jitted(*arguments)), lambda: jitted.lower(*arguments)


def copy_bandwidth() -> float:
    """Bytes read and written each second by the simplest possible kernel."""
    values, negate = jnp.ones(1 << 28), jax.jit(jnp.negative)
    seconds = timeit.repeat(lambda: negate(values).block_until_ready(), number=1, repeat=20)
    return 2 * values.nbytes / statistics.median(seconds)


def prepare(folder: str, row: Row) -> Timed:
    if row.detector == "detr":
        return predict_with(Predictor.load("pretrained"), row)
    settings = Settings(model=ModelSettings(row.detector, row.pairing))
    model = initialise(Diabolo(settings.model, H2O), f"{folder}/{row.detector}.pth").model
    return {"predict": predict, "train": train, "forward": forward}[row.work](row, model, settings)


def time_row(folder: str, name: str) -> None:
    row = (ROWS["cpu"] | ROWS["cuda"])[name]
    if row.work == "train":
        run_on_the_calling_thread()
    work, lower = prepare(folder, row)

    @cache
    def device_facts() -> dict[str, float]:
        program: Any = lower().compile()
        memory = program.memory_analysis()
        return {
            "peak_bytes": memory.temp_size_in_bytes
            + memory.argument_size_in_bytes
            + memory.output_size_in_bytes
            - memory.alias_size_in_bytes,
            "seconds_at_full_bandwidth": program.cost_analysis()["bytes accessed"]
            / copy_bandwidth(),
        }

    serve(work, dict if on_cpu(data_mesh()) else device_facts)


if __name__ == "__main__":
    time_row(*sys.argv[1:])
