"""Chooses between a kernel's plain form and one that was tuned for a platform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax import Array
from jaxtyping import Float

from diabolo_jax.devices import traced_platform

Maps = Float[Array, "batch height width channels"]


@dataclass(eq=False)
class Kernel:
    """Call it with arrays by position, and static options by name.

    Unless it is `portable`, the CPU's form is chosen at lowering, so one trace serves every
    platform. The GPU's takes the plain one's place in a trace for a GPU.
    `python -m benchmarks.kernels` measures what each CPU form gains, and `make gpu-counts`
    what the GPU's do.
    """

    plain: Callable[..., Any]
    cpu: Callable[..., Any]
    gpu: Callable[..., Any] | None = None
    portable: bool = False
    """The CPU's form would do anywhere. Choosing it early saves a fifth of a step: the gradient of
    a late choice keeps what both forms need."""

    def __call__(self, *arrays: Any, **options: Any) -> Any:
        platform = traced_platform()
        plain, cpu = (self.gpu if platform == "gpu" else None) or self.plain, self.cpu
        if self.portable:
            plain = cpu = cpu if platform == "cpu" else plain
        return _chosen(plain, cpu, tuple(options.items()), *arrays)


@partial(jax.jit, static_argnums=(0, 1, 2))  # Layers of one shape are then traced once.
def _chosen(plain: Callable, cpu: Callable, options: tuple, *arrays: Any) -> Any:
    if plain is cpu:
        return plain(*arrays, **dict(options))
    plain, cpu = (partial(form, **dict(options)) for form in (plain, cpu))
    return jax.lax.platform_dependent(*arrays, cpu=cpu, default=plain)
