"""How much of a device's memory the compiled step needs, and what to change if it has less."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.packing import Packing
from diabolo_jax.devices import compute_dtype, data_mesh, on_cpu
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.process import release_freed_memory
from diabolo_jax.settings import Settings, TrainSettings
from diabolo_jax.training.inputs import training_inputs
from diabolo_jax.training.microbatches import check_batch, possible_microbatches
from diabolo_jax.training.step import initial_state, jit_step
from diabolo_jax.training.targets import Target

GB = 10**9
GPU_SHARE = 0.75
"""Of a card's memory, which is all that JAX takes unless it is told otherwise."""
REMAT_SHARE = 0.5
"""Of the scratch memory that `train.remat` leaves: less in a deep model, and more in `tiny`."""
MARGIN = 1.1
"""Scratch memory falls a little more slowly than the pixels in a microbatch."""
SMALLER = "lower data.image_size, or choose a smaller model.detector."
NO_CURE = f"Taking the batch in more microbatches will not do: {SMALLER}"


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


def dry_run(settings: Settings, gigabytes: int | None, target: Target | None = None) -> None:
    """Print the step's memory, and check it against the devices, or ones of that size."""
    mesh = target.mesh if target else data_mesh()
    check_batch(settings, mesh)
    dtype = jnp.dtype(compute_dtype(settings.train.precision, mesh))
    print(
        f"Compiling for {mesh.size} x {mesh.devices.flat[0].device_kind}, in {dtype}.", flush=True
    )
    model, size = blank_model(settings), gigabytes * GB if gigabytes else target and target.memory
    room = _usable(size, mesh) if size else _room(mesh)

    def measure(settings: Settings) -> Need:
        lowered = trace_step(model, settings, mesh).lower()
        return Need.of(lowered.compile(target and target.options))

    need = measure(settings)
    print(
        f"Each device needs {need.total / GB:.2f} GB: {need.held / GB:.2f} for the weights, the "
        f"optimiser and the batch, and {need.scratch / GB:.2f} for feature maps and other scratch."
    )
    if on_cpu(mesh):
        print("That is XLA's figure for a CPU. For an accelerator's, add --target, such as h100:8.")
    elif need.total > room:
        raise UserError(
            f"{_shortage(need, room)} {tried_cure(need, room, settings, mesh, measure)}"
        )
    check_need(need, room, settings, mesh)
    print(f"It fits in the {room / GB:.2f} GB that JAX may use on each.")


def tried_cure(
    need: Need, room: float, settings: Settings, mesh: Mesh, measure: Callable[[Settings], Need]
) -> str:
    """The fewest microbatches that fit with remat. Each measurement improves the next guess."""
    train, fitting = settings.train, None
    least = train.accumulate if train.remat else 0
    untried = [count for count in possible_microbatches(settings.data, mesh) if count > least]
    while untried:
        guess = _fewest(need, room, train, untried, 1 if train.remat else REMAT_SHARE)
        if fitting and not guess:
            break
        train = replace(train, remat=True, accumulate=guess or untried[-1])
        print(f"With {_with_remat(train.accumulate)}:", end=" ", flush=True)
        need = measure(replace(settings, train=train))
        print(f"{need.total / GB:.2f} GB.")
        if need.total <= room:
            fitting = train.accumulate
            untried = [count for count in untried if count < fitting]
        else:
            untried = [count for count in untried if count > train.accumulate]
    return f"It fits with {_with_remat(fitting)}." if fitting else NO_CURE


def check_fits(compiled: jax.stages.Compiled, settings: Settings, mesh: Mesh) -> None:
    """First it gives back the host's memory that compiling took."""
    release_freed_memory()
    check_need(Need.of(compiled), _room(mesh), settings, mesh)


def check_need(need: Need, room: float, settings: Settings, mesh: Mesh) -> None:
    if need.total > room:
        raise UserError(f"{_shortage(need, room)} {_cure(need, room, settings, mesh)}")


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


def _usable(size: int, mesh: Mesh) -> float:
    share = float(os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", GPU_SHARE))
    return size * (1 if mesh.devices.flat[0].platform == "tpu" else share)


def _shortage(need: Need, room: float) -> str:
    return (
        f"The step needs {need.total / GB:.2f} GB on each device, where JAX may use "
        f"{room / GB:.2f} GB."
    )


def _cure(need: Need, room: float, settings: Settings, mesh: Mesh) -> str:
    """The fewest microbatches that would fit, and a guess at how many would with remat."""
    fewest = partial(
        _fewest, need, room, settings.train, possible_microbatches(settings.data, mesh)
    )
    count, with_remat = fewest(1), None if settings.train.remat else fewest(REMAT_SHARE)
    if count:
        cure = f"To keep the batch, add --config.train.accumulate={count}."
        return (
            f"{cure} For larger microbatches, try {_with_remat(with_remat)}."
            if with_remat
            else cure
        )
    return (
        f"To keep the batch, try {_with_remat(with_remat)}. Or else {SMALLER}"
        if with_remat
        else NO_CURE
    )


def _fewest(
    need: Need, room: float, train: TrainSettings, choices: list[int], share: float
) -> int | None:
    whole = need.scratch * train.accumulate * share * MARGIN
    return next((count for count in choices if need.held + whole / count <= room), None)


def _with_remat(count: int) -> str:
    return f"--config.train.remat=True --config.train.accumulate={count}"
