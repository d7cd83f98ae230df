"""Compiles for a GPU that need not be here, and counts each device's work by part of the model.

python -m benchmarks.gpu_counts [train] [predict] [--target=h100:8] [--config=h2o_d3 ...]

`predict` is of that config's model and of the pretrained one, on one card, for 1 and 32 images.
The exit status is 1 if an image or a feature map moves between devices.
"""

import argparse
import re
import sys
from collections import defaultdict
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from benchmarks.counting import Launch, launches, strays
from diabolo_jax import devices
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import read_settings
from diabolo_jax.models.weights import weights_of, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training.memory import GB, Need, blank_model, trace_step
from diabolo_jax.training.microbatches import check_batch
from diabolo_jax.training.targets import find_target

PARTS = ("backbone", "bifpn", "class_and_box_heads", "interaction_tower", "detection_losses", "nms")
"""The model's named scopes. The rest is the interaction head, the optimiser, and packing."""
BATCHES = (1, 32)


def trace_prediction(settings: Settings, batch: int, mesh: Mesh) -> jax.stages.Traced:
    model, side = blank_model(settings), settings.data.image_size
    dtype = devices.compute_dtype(settings.train.precision, mesh)

    def predict(weights: Any, images: jax.Array, extents: jax.Array) -> Any:
        with devices.tracing_for(mesh):
            return with_weights(model, weights)(images, extents, None, settings.predict, dtype)

    options = devices.compiler_options(mesh)
    jitted = jax.jit(predict, in_shardings=devices.replicated(mesh), compiler_options=options)
    images = np.zeros((batch, side, side, 3), np.uint8)
    return jitted.trace(weights_of(model), images, np.zeros((batch, 2), np.float32))


def report(title: str, compiled: jax.stages.Compiled) -> list[Launch]:
    every, parts = launches(compiled.as_text() or ""), defaultdict(list)
    for each in every:
        scopes = re.findall(r"\w+", each.instruction.origin.partition("jit(")[2])
        parts[next((scope for scope in scopes if scope in PARTS), "rest")].append(each)
    need = Need.of(compiled)
    print(f"\n{title}: {need.total / GB:.2f} GB of memory, {need.scratch / GB:.2f} of it scratch")
    print(f"  {'':20}{'kernels':>8}{'GB moved':>10}{'collectives':>13}{'MB sent':>9}")
    for name, part in [*sorted(parts.items()), ("all", every)]:
        sent = [each for each in part if each.is_collective]
        print(
            f"  {name:20}{sum(each.times for each in part):8,}"
            f"{sum(each.times * each.bytes for each in part) / GB:10.2f}"
            f"{sum(each.times for each in sent):13,}"
            f"{sum(each.times * each.instruction.size for each in sent) / 1e6:9.1f}",
            flush=True,
        )
    return every


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("works", nargs="*", default=["train", "predict"])
    parser.add_argument("--config", default="h2o_d3")
    parser.add_argument("--target", default="h100:8")
    others, overrides = split_overrides(sys.argv[1:])
    flags = parser.parse_args(others)
    settings, (mesh, _, options) = read_settings(flags.config, overrides), find_target(flags.target)
    moved = []
    if "train" in flags.works:
        check_batch(settings, mesh)
        model = blank_model(settings)
        step = trace_step(model, settings, mesh).lower().compile(options)
        every = report(f"A step of {flags.config} on {flags.target}", step)
        images = settings.data.batch_interactions + settings.data.batch_coco
        moved = strays([each for each in every if each.is_collective], model, images)
        print("\n".join(f"  Moved: {line}" for line in moved) or "  No image or feature map moves.")
    if "predict" in flags.works:
        card = Mesh(mesh.devices[:1], mesh.axis_names)
        for name, each in (
            (flags.config, settings),
            ("pretrained", read_settings("vcoco_detr", {})),
        ):
            for batch in BATCHES:
                program = trace_prediction(each, batch, card).lower().compile(options)
                report(f"Prediction by {name}, of {batch} at once", program)
    return int(bool(moved))


if __name__ == "__main__":
    sys.exit(main())
