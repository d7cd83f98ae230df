"""Accelerators that are not here: XLA compiles for them from a description alone."""

import math
import os
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
from jax.experimental.topologies import get_topology_desc
from jax.sharding import Mesh

from data_pipelines.errors import UserError

MIB, GIB = 1 << 20, 1 << 30
MAX_DEVICES = 256

WITHOUT_A_CARD = {
    # Both would time candidate kernels on the card.
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    # The machine code is never run.
    "xla_backend_optimization_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
}


class Gpu(NamedTuple):
    name: str
    memory: int
    capability: tuple[int, int]
    multiprocessors: int
    gigahertz: float
    bandwidth: int
    """In GB a second."""
    l2_cache: int
    shared_memory: int
    """Of a multiprocessor, in KiB."""
    threads: int = 2048
    lanes: int = 128

    def devices(self, count: int) -> list[jax.Device]:
        try:
            described = {"target_config": self.target_config(), "topology": f"1x1x{count}"}
            return get_topology_desc(platform="cuda", **described).devices
        except NotImplementedError:
            raise UserError(_install("cuda12")) from None

    def target_config(self) -> str:
        """XLA's `GpuTargetConfigProto`, as text."""
        major, minor = self.capability
        return f"""
            platform_name: "CUDA" device_description_str: "{self.name}"
            dnn_version_info {{ major: 9 minor: 10 }}
            gpu_device_info {{
                cuda_compute_capability {{ major: {major} minor: {minor} }}
                device_memory_size: {self.memory} memory_bandwidth: {self.bandwidth * 10**9}
                core_count: {self.multiprocessors} fpus_per_core: {self.lanes}
                clock_rate_ghz: {self.gigahertz} l2_cache_size: {self.l2_cache}
                shared_memory_per_core: {self.shared_memory << 10} shared_memory_per_block: 49152
                shared_memory_per_block_optin: {(self.shared_memory - 1) << 10}
                threads_per_core_limit: {self.threads}
                threads_per_block_limit: 1024 threads_per_warp: 32
                registers_per_core_limit: 65536 registers_per_block_limit: 65536
                block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
            }}"""


class Tpu(NamedTuple):
    name: str
    memory: int
    axes: int
    """Of its torus."""

    def devices(self, count: int) -> list[jax.Device]:
        if count & (count - 1):
            raise UserError(f"The chips of a TPU slice are a power of two, not {count}.")
        if not find_spec("libtpu"):
            raise UserError(_install("tpu"))
        # Or else libtpu asks Google Cloud's metadata server what machine this is.
        os.environ["TPU_SKIP_MDS_QUERY"] = "1"
        chips, sides = max(count, 4), [2, 2, 1][: self.axes]
        while math.prod(sides) < chips:
            sides[-1 - sides[::-1].index(min(sides))] *= 2
        topology = f"{self.name}:{'x'.join(map(str, sides))}"
        cores = "megacore" if self.axes == 3 else "default"
        return get_topology_desc(topology, "tpu", chip_config_name=cores).devices[:count]


CHIPS: dict[str, Gpu | Tpu] = {
    "h100": Gpu("NVIDIA H100 80GB", 81_000 * MIB, (9, 0), 132, 1.98, 3352, 50 * MIB, 228),
    "a100": Gpu("NVIDIA A100 40GB", 40_300 * MIB, (8, 0), 108, 1.41, 1555, 40 * MIB, 164, lanes=64),
    "a100-80gb": Gpu(
        "NVIDIA A100 80GB", 81_000 * MIB, (8, 0), 108, 1.41, 2039, 40 * MIB, 164, lanes=64
    ),
    "l4": Gpu("NVIDIA L4", 22_500 * MIB, (8, 9), 58, 2.04, 300, 48 * MIB, 100, 1536),
    "rtx3090": Gpu("NVIDIA RTX 3090", 24_200 * MIB, (8, 6), 82, 1.7, 936, 6 * MIB, 100, 1536),
    "rtx4090": Gpu("NVIDIA RTX 4090", 24_200 * MIB, (8, 9), 128, 2.52, 1008, 72 * MIB, 100, 1536),
    "v4": Tpu("v4", 30 * GIB, 3),
    "v5e": Tpu("v5e", 15 * GIB, 2),
    "v5p": Tpu("v5", 95 * GIB, 3),
    "v6e": Tpu("v6e", 31 * GIB, 2),
}


class Target(NamedTuple):
    mesh: Mesh
    memory: int
    """Of each device, in bytes."""
    options: dict[str, Any]
    """To compile with."""


def find_target(name: str) -> Target:
    """From `CHIP` or `CHIP:COUNT`. Call it before JAX has started, which it keeps on the CPU."""
    kind, colon, count = name.lower().partition(":")
    counts = {str(number): number for number in range(1, MAX_DEVICES + 1)}
    if kind not in CHIPS or (colon and count not in counts):
        raise UserError(
            f"--target={name} is unknown. Give CHIP or CHIP:COUNT, such as h100:8, with at most "
            f"{MAX_DEVICES} of one of these: {', '.join(CHIPS)}."
        )
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)  # It could not load such a program.
    chip = CHIPS[kind]
    mesh = Mesh(chip.devices(counts.get(count, 1)), ("data",))
    return Target(mesh, chip.memory, WITHOUT_A_CARD if isinstance(chip, Gpu) else {})


def _install(extra: str) -> str:
    return (
        "--target needs that hardware's compiler, though not the hardware. Install it, on Linux, "
        f'with: pip install "jax[{extra}]=={jax.__version__}"'
    )
