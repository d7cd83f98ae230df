"""What a reader offers: one split of one dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Taxonomy

NO_SCORE = "label files that cannot be split (every photo trains, and there is no score)"
"""Among what is dropped, it says that the split is rightly empty."""


@dataclass(frozen=True)
class Split:
    """The scenes of a split, and what the reader had to leave out."""

    taxonomy: Taxonomy
    scenes: Sequence[Scene]
    dropped: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each reason, such as "photos that are missing", a name for every thing left out."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """By id, for the photos that a user has put in one."""


@dataclass(frozen=True)
class Source:
    """A split that has been found but not yet read, which can take a while."""

    name: str
    """Tells apart all that is read differently from the same files: `h2o-objectness-test`."""
    inputs: tuple[Path, ...]
    """The label files and photo folders that `read` depends on."""
    read: Callable[[], Split]
    state: Callable[[], str] = str
    """Changes with whatever else it depends on, such as the photos that a label file names."""
