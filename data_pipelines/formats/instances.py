"""The instances and interactions of one photo, as users give and receive them."""

from dataclasses import dataclass, field
from typing import Any

Box = tuple[float, float, float, float]
"""`x1, y1, x2, y2`, in pixels of the upright, full-size photo."""


@dataclass(frozen=True)
class Instance:
    """A person or an object. A true label has no score."""

    box: Box
    label: str
    score: float | None = None
    meta: Any = field(default=None, hash=False)
    """Anything of your own that came with a given box."""
    track: int | None = None
    """In a video, the number that it keeps from frame to frame."""


@dataclass(frozen=True)
class Interaction:
    """`subject`, `target` and `instrument` are positions in `Result.instances`."""

    subject: int
    verb: str
    target: int | None = None
    instrument: int | None = None
    score: float | None = None
