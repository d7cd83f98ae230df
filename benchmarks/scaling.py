"""Checks what a config's step sends between devices, and estimates its time on TPU slices.

python -m benchmarks.scaling [--config=h2o_d3] [--devices 8 48] [--config.KEY=VALUE ...]

The step is lowered as for a TPU, and partitioned by XLA over simulated devices. Nothing is run.
The estimates keep the images that each of the first number of devices has. The exit status is 1
if anything but sums of weights' and statistics' sizes is exchanged.
"""

import argparse
import math
import sys
from dataclasses import replace
from typing import NamedTuple

import jax
from jax.sharding import Mesh

from benchmarks.counting import Exchange, Work, exchanges, partitioned, strays, work
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import read_settings
from diabolo_jax.settings import Settings
from diabolo_jax.training.memory import blank_model, trace_step
from diabolo_jax.training.microbatches import check_batch


class Chip(NamedTuple):
    """Per second, from https://docs.cloud.google.com/tpu/docs/v5e and /v6e."""

    operations: float
    memory: float
    all_reduce: float
    """A pod's all-reduce bandwidth, over its 256 chips."""


CHIPS = {"v5e": Chip(197e12, 819e9, 51.2e12 / 256), "v6e": Chip(918e12, 1638e9, 102.4e12 / 256)}
SLICES = (8, 16, 32, 64, 128, 256)

# These three are assumptions.
SHARE_OF_PEAK = 1 / 3
SECONDS_TO_START = 5e-6
SECONDS_A_HOP = 1e-6


def computing(chip: Chip, each: Work) -> float:
    return max(each.operations / chip.operations, each.bytes / chip.memory) / SHARE_OF_PEAK


def exchanging(chip: Chip, chips: int, sent: list[Exchange]) -> float:
    """Each all-reduce goes twice round both rings of a square torus. Nothing overlaps with it."""
    latency = SECONDS_TO_START + 4 * (math.sqrt(chips) - 1) * SECONDS_A_HOP
    return sum(each.times * (latency + 2 * each.bytes / chip.all_reduce) for each in sent)


def print_estimates(each: Work, sent: list[Exchange], images: int, seen: int) -> None:
    print(f"\nEstimates, at {images} images a chip, for a run that sees {seen:,} images:\n")
    print("| Chip | Chips | Batch | Step, ms | Exchanging, ms | Images/s | Scaling | Run, min |")
    print("| --- " * 8 + "|")
    for name, chip in CHIPS.items():
        steps = {chips: computing(chip, each) + exchanging(chip, chips, sent) for chips in SLICES}
        for chips, step in steps.items():
            rate = images * chips / step
            print(
                f"| {name} | {chips} | {images * chips:,} | {step * 1e3:.0f} "
                f"| {exchanging(chip, chips, sent) * 1e3:.0f} | {rate:,.0f} "
                f"| {steps[SLICES[0]] / step:.0%} | {seen / rate / 60:.0f} |"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", default="h2o_d3")
    parser.add_argument("--devices", type=int, nargs="+", default=[8, 48])
    others, overrides = split_overrides(sys.argv[1:])
    flags = parser.parse_args(others)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(flags.devices))
    settings = _as_on_a_tpu(read_settings(flags.config, overrides))
    images = settings.data.batch_interactions + settings.data.batch_coco
    model, counts, moved = blank_model(settings), [], False
    for devices in flags.devices:
        mesh = Mesh(jax.devices()[:devices], ("data",))
        check_batch(settings, mesh)
        step = trace_step(model, settings, mesh)
        each, sent = work(step.jaxpr.jaxpr).times(1 / devices), exchanges(partitioned(step))
        counts.append((each, sent, images // devices))
        moved |= _report(devices, each, sent, strays(sent, model, images))
    print_estimates(*counts[0], images * settings.train.steps)
    return int(moved)


def _as_on_a_tpu(settings: Settings) -> Settings:
    if settings.train.precision != "auto":
        return settings
    return replace(settings, train=replace(settings.train, precision="bfloat16"))


def _report(devices: int, each: Work, sent: list[Exchange], moved: list[str]) -> bool:
    print(
        f"On each of {devices} devices, a step has {each.operations / 1e9:,.1f} GFLOP, reads and "
        f"writes {each.bytes / 1e9:,.2f} GB, and sends "
        f"{sum(one.times * one.bytes for one in sent) / 1e6:,.1f} MB in "
        f"{sum(one.times for one in sent):,} collectives."
    )
    print("\n".join(f"  Moved: {line}" for line in moved) or "  No image or feature map moves.")
    return bool(moved)


if __name__ == "__main__":
    sys.exit(main())
