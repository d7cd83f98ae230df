"""Human-object interaction (HOI) detection: DIABOLO and the H2O benchmark in JAX.

from diabolo_jax import Detector

print(Detector.load(MODEL)("photo.jpg"))
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from data_pipelines.errors import UserError
    from data_pipelines.formats.instances import Instance, Interaction
    from diabolo_jax.inference.detector import Detector
    from diabolo_jax.inference.result import Result
    from diabolo_jax.settings import Thresholds
    from diabolo_jax.video.events import Event

__all__ = ["Detector", "Event", "Instance", "Interaction", "Result", "Thresholds", "UserError"]


def __getattr__(name: str) -> object:
    """Imports a name when it is first used, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("diabolo_jax.inference.detector"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
