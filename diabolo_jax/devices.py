"""The data-parallel mesh, and the precision that suits it."""

import os
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from data_pipelines.errors import UserError
from diabolo_jax.settings import Precision

Tree = TypeVar("Tree")

DEVICE_FILES = Path("/dev")
UNUSABLE_GPU = (
    "JAX cannot use this machine's NVIDIA GPU. The `cuda` extra needs driver 580 or later and a "
    "card newer than the V100; for older ones, install the `cuda12` extra in a new environment. "
    "To use the CPU, set JAX_PLATFORMS=cpu."
)
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA leaves AVX-512's full width unused unless it is asked.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    "gpu": {
        # These copy arrays, to merge or pad what NCCL and cuBLAS take as it is.
        "xla_disable_hlo_passes": "all-reduce-contiguous,cublas-pad-for-gemms",
        "xla_gpu_dot_merger_threshold_mb": 0,
        # Or else a bfloat16 map that is summed in float32 is also stored in it.
        "xla_allow_excess_precision": False,
    },
}


def data_mesh() -> Mesh:
    return Mesh(_devices(), ("data",))


def local_mesh() -> Mesh:
    """This host's devices alone."""
    return Mesh([each for each in _devices() if each in jax.local_devices()], ("data",))


def _devices() -> list[jax.Device]:
    """With a CUDA plugin that does not suit the card, JAX may take the CPU in its place."""
    try:
        devices = jax.devices()
    except RuntimeError as error:
        if "backend 'cuda'" not in str(error):
            raise
        raise UserError(f"{error}\n{UNUSABLE_GPU}") from error
    if devices[0].platform == "cpu" and _expects_gpu():
        raise UserError(UNUSABLE_GPU)
    return devices


def _expects_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if jax.config.values["jax_platforms"] or hidden or not any(DEVICE_FILES.glob("nvidia[0-9]*")):
        return False
    return any("cuda" in plugin.name for plugin in entry_points(group="jax_plugins"))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def batch_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec("data"))


def own_rows(images: int, mesh: Mesh) -> set[int]:
    """The rows of a batch that this host's devices take."""
    shards = batch_sharding(mesh).addressable_devices_indices_map((images,)).values()
    return {row for index in shards if index for row in range(images)[index[0]]}


def shard(rows: Tree, mesh: Mesh) -> Tree:
    """A batch over the whole mesh, from each host's own rows of it."""
    return jax.make_array_from_process_local_data(batch_sharding(mesh), rows)


def replicate(arrays: Tree, mesh: Mesh) -> Tree:
    """On every device, from the copy that each host has."""
    return jax.make_array_from_process_local_data(replicated(mesh), arrays)


def on_cpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def suitable_batch(mesh: Mesh) -> int:
    """For prediction. A CPU is fastest with one image at a time, which stays in its cache."""
    return mesh.size * (1 if on_cpu(mesh) else 8)


def compute_dtype(precision: Precision, mesh: Mesh) -> DTypeLike:
    """Of the feature maps. Weights, statistics, losses, boxes and scores are always float32."""
    if precision == "auto":
        return jnp.float32 if on_cpu(mesh) else jnp.bfloat16
    return jnp.dtype(precision)


def tracing_for(mesh: Mesh) -> AbstractContextManager:
    """Within it, tuned kernels are those of these devices, which need not be this machine's."""
    return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)


def traced_platform() -> str:
    device = jax.sharding.get_abstract_mesh().abstract_device
    return device.platform if device else jax.default_backend()


def matmul_precision(dtype: DTypeLike) -> AbstractContextManager:
    """By default an accelerator multiplies float32 as TF32 or bfloat16."""
    return jax.default_matmul_precision("highest") if dtype == jnp.float32 else nullcontext()


def compiler_options(mesh: Mesh) -> dict[str, Any]:
    return COMPILER_OPTIONS.get(mesh.devices.flat[0].platform, {})
