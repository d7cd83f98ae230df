"""What a reader offers: one split of one dataset."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.scene import NONE, SUBJECT, TARGET, VERB, Scene
from data_pipelines.taxonomy import Taxonomy

NO_SCORE = "label files with no photo held out (all train, and there is no score but by folds)"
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

    def checked(self) -> "Split":
        """For a reader that is a user's code: an index out of range would teach something else."""
        seen: set[str] = set()
        for scene in self.scenes:
            rows, boxes = scene.interactions, len(scene.boxes)
            for fault, is_sound in {
                "an id that is repeated": str(scene.id) not in seen,
                "not one class for each box": len(scene.classes) == boxes,
                "a class out of range": _within(scene.classes, 0, len(self.taxonomy.classes)),
                "a verb out of range": _within(rows[:, VERB], 0, len(self.taxonomy.verbs)),
                "a subject out of range": _within(rows[:, SUBJECT], 0, boxes),
                "a target or instrument out of range": _within(rows[:, TARGET:], NONE, boxes),
            }.items():
                if not is_sound:
                    raise UserError(f"The scene {scene.id!r} has {fault}. Mend the dataset's code.")
            seen.add(str(scene.id))
        return self


def is_in_split(id: str, split: str) -> bool:
    """For a release without `val`, which is then a tenth of `trainval`, and `train` the rest.

    It depends on the id alone, so that no photo changes sides when others come or go.
    """
    is_held_out = int.from_bytes(hashlib.sha256(id.encode()).digest()) % 10 == 0
    return split not in ("train", "val") or is_held_out == (split == "val")


def _within(indices: np.ndarray, start: int, stop: int) -> bool:
    return bool(((start <= indices) & (indices < stop)).all())


@dataclass(frozen=True)
class Source:
    """A split that has been found but not yet read, which can take a while."""

    name: str
    """The dataset's, and what tells its readings apart: `h2o-objectness-test`."""
    inputs: tuple[Path, ...]
    """The label files and photo folders that `read` depends on."""
    read: Callable[[], Split]
    state: Callable[[], str] = str
    """Changes with whatever else it depends on, such as the photos that a label file names."""
