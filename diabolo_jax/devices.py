"""The data-parallel mesh, and the precision that suits it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from data_pipelines.errors import UserError
from diabolo_jax.settings import Precision


def data_mesh() -> Mesh:
    return Mesh(jax.devices(), ("data",))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_image(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec("data"))


def on_cpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def compute_dtype(precision: Precision, mesh: Mesh) -> DTypeLike:
    """Of the feature maps. Weights, statistics, losses, boxes and scores are always float32."""
    if precision == "auto":
        return jnp.float32 if on_cpu(mesh) else jnp.bfloat16
    return jnp.dtype(precision)


def compiler_options(mesh: Mesh) -> dict[str, Any]:
    """XLA leaves AVX-512's full width unused unless it is asked."""
    return {"xla_cpu_prefer_vector_width": 512} if on_cpu(mesh) else {}


def check_batch(images: int, mesh: Mesh) -> None:
    if images % mesh.size:
        below = images // mesh.size * mesh.size
        sizes = " or ".join(str(size) for size in (below, below + mesh.size) if size)
        raise UserError(
            f"A batch of {images} images does not divide among {mesh.size} devices. "
            f"Make data.batch_interactions + data.batch_coco add up to {sizes}."
        )
