"""How much of a device's memory the compiled step needs, and what to change if it has less."""

import math
import os
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.devices import compute_dtype, data_mesh, on_cpu
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.settings import Settings
from diabolo_jax.training.inputs import training_inputs
from diabolo_jax.training.microbatches import check_batch, possible_microbatches
from diabolo_jax.training.step import initial_state, jit_step

GB = 10**9
GPU_SHARE = 0.75
"""Of a card's memory, which is all that JAX takes unless it is told otherwise."""
REMAT_SHARE = 0.5
"""Of the scratch memory that `train.remat` leaves: less in a deep model, and more in `tiny`."""
MARGIN = 1.1
"""Scratch memory falls a little more slowly than the pixels in a microbatch."""


class Need(NamedTuple):
    """In bytes, on each device."""

    held: int
    """The state, the batch and the program."""
    scratch: int
    """Feature maps, for the most part."""

    @classmethod
    def of(cls, compiled: jax.stages.Compiled) -> "Need":
        sizes = compiled.memory_analysis()
        assert sizes is not None
        results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        held = sizes.argument_size_in_bytes + results + sizes.generated_code_size_in_bytes
        return cls(held, sizes.temp_size_in_bytes)

    @property
    def total(self) -> int:
        return self.held + self.scratch


def dry_run(settings: Settings, gigabytes: int | None) -> None:
    """Print the step's memory, and check it against these devices or ones of that size."""
    mesh = data_mesh()
    check_batch(settings, mesh)
    dtype = jnp.dtype(compute_dtype(settings.train.precision, mesh))
    print(
        f"Compiling for {mesh.size} x {mesh.devices.flat[0].device_kind}, in {dtype}.", flush=True
    )
    need = Need.of(trace_step(blank_model(settings), settings, mesh).lower().compile())
    print(
        f"Each device needs {need.total / GB:.2f} GB: {need.held / GB:.2f} for the weights, the "
        f"optimiser and the batch, and {need.scratch / GB:.2f} for feature maps and other scratch."
    )
    if on_cpu(mesh):
        print("That is XLA's figure for a CPU. Run this on an accelerator for its own.")
    room = _room(mesh) if gigabytes is None else _usable(gigabytes, mesh)
    check_need(need, room, settings, mesh)
    print(f"It fits in the {room / GB:.2f} GB that JAX may use on each.")


def check_fits(compiled: jax.stages.Compiled, settings: Settings, mesh: Mesh) -> None:
    check_need(Need.of(compiled), _room(mesh), settings, mesh)


def check_need(need: Need, room: float, settings: Settings, mesh: Mesh) -> None:
    if need.total > room:
        raise UserError(
            f"The step needs {need.total / GB:.2f} GB on each device, where JAX may use "
            f"{room / GB:.2f} GB. {_cure(need, room, settings, mesh)}"
        )


def blank_model(settings: Settings) -> Diabolo:
    """The model that these settings describe, without its starting weights."""
    return Diabolo(settings.model, DATASETS[settings.data.dataset].taxonomy_for(settings.data))


def trace_step(model: Diabolo, settings: Settings, mesh: Mesh) -> jax.stages.Traced:
    """From shapes alone."""
    # Where the schedule is still to be chosen, any length gives a program of the same size.
    settings = replace(settings, train=replace(settings.train, steps=settings.train.steps or 1))
    packing = Packing.of(model)
    state = initial_state(model, packing, settings)
    inputs = training_inputs(model, settings, {})
    return jit_step(model, packing, settings, mesh, inputs.loss_function).trace(
        state, inputs.shapes()
    )


def _room(mesh: Mesh) -> float:
    if on_cpu(mesh):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / len(mesh.local_devices)
    # JAX's `platform` allocator sets no limit, and reports none.
    return (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit", math.inf)


def _usable(gigabytes: int, mesh: Mesh) -> float:
    return gigabytes * GB * (1 if mesh.devices.flat[0].platform == "tpu" else GPU_SHARE)


def _cure(need: Need, room: float, settings: Settings, mesh: Mesh) -> str:
    """The fewest microbatches that would fit, and a guess at how many would with remat."""
    train, choices = settings.train, possible_microbatches(settings.data, mesh)

    def fewest(share: float) -> int | None:
        whole = need.scratch * train.accumulate * share * MARGIN
        return next((count for count in choices if need.held + whole / count <= room), None)

    count, with_remat = fewest(1), None if train.remat else fewest(REMAT_SHARE)
    remat = f"--config.train.remat=True --config.train.accumulate={with_remat}"
    if count:
        cure = f"To keep the batch, add --config.train.accumulate={count}."
        return f"{cure} For larger microbatches, try {remat}." if with_remat else cure
    smaller = "lower data.image_size, or choose a smaller model.detector."
    if with_remat:
        return f"To keep the batch, try {remat}. Or else {smaller}"
    return f"Taking the batch in more microbatches will not do: {smaller}"
