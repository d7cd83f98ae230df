"""The one record that every reader produces."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from msgspec import UNSET, UnsetType
from numpy.typing import ArrayLike

from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Id

NONE = -1
"""In place of an index: no target, no instrument, or padding."""

SUBJECT, VERB, TARGET, INSTRUMENT = range(4)
"""The columns of an interaction. A role in slot `s` is in column `TARGET + s`."""

Row = tuple[int, int, int, int]


@dataclass(frozen=True)
class Upright:
    """A photo whose boxes were drawn on it as a viewer shows it, turned as its EXIF says."""

    path: Path


@dataclass(frozen=True, eq=False)
class Scene:
    """One photo's labels, whole and as given: scoring needs even the boxes that training drops.

    Boxes are `[x1, y1, x2, y2]` in pixels. Classes and verbs are positions in a `Taxonomy`.
    """

    id: Id
    image: Path | Upright | bytes | None
    """The photo's file, or its encoded bytes. None where only the labels are at hand."""
    width: int
    height: int
    boxes: Float[np.ndarray, "instances 4"]
    classes: Int[np.ndarray, " instances"]
    areas: Float[np.ndarray, " instances"]
    crowd: Bool[np.ndarray, " instances"]
    ignored: Bool[np.ndarray, " instances"]
    labelled: Bool[np.ndarray, " instances"]
    """The subjects whose verbs are known. Of other people, nothing is known."""
    interactions: Int[np.ndarray, "interactions 4"]
    """(subject, verb, target, instrument): a row for each target of each verb that is done."""
    tags: Int[np.ndarray, " tags"] | UnsetType = UNSET
    """The classes known to be in the photo, boxed or not. See `taxonomy` on UNSET."""

    @classmethod
    def of(
        cls,
        id: Id,
        image: Path | Upright | bytes | None,
        size: tuple[int, int],
        boxes: ArrayLike = (),
        classes: ArrayLike = (),
        interactions: Iterable[Any] = (),
    ) -> "Scene":
        """A scene without crowds, whose labelled subjects are those that do a verb."""
        corners = np.array(boxes, np.float64).reshape(-1, 4)
        rows = np.array(without_redundant(map(tuple, interactions)), np.int32).reshape(-1, 4)
        areas, unset = (corners[:, 2:] - corners[:, :2]).prod(axis=1), np.zeros(len(corners), bool)
        labelled = np.isin(np.arange(len(corners)), rows[:, SUBJECT])
        indices = np.array(classes, np.int32)
        return cls(id, image, *size, corners, indices, areas, unset, unset, labelled, rows)

    @property
    def file(self) -> Path | None:
        image = self.image.path if isinstance(self.image, Upright) else self.image
        return image if isinstance(image, Path) else None


def without_redundant(rows: Iterable[Row]) -> list[Row]:
    """Sorted, without repeats or a row that says no more than another but for a NONE."""
    distinct = set(rows)
    for subject, verb, target, instrument in list(distinct):
        for weaker in {(target, NONE), (NONE, instrument), (NONE, NONE)} - {(target, instrument)}:
            distinct.discard((subject, verb, *weaker))
    return sorted(distinct)


def check_same_split(outputs: str, named: Iterable[Id], split: Collection[Id]) -> None:
    """Outputs may cover a part of the split, or more than the split, but not mostly miss it."""
    # Some overlap proves nothing: COCO's val2017 holds an eighth of V-COCO's test photos.
    photos, known = dict.fromkeys(named), set(split)
    unknown = [photo for photo in photos if photo not in known]
    if 2 * (len(photos) - len(unknown)) < min(len(photos), len(known)):
        raise UserError(
            f"{outputs} seem to be for another split: {len(unknown):,} of their {len(photos):,} "
            f"photos, such as {unknown[0]!r}, are not among the {len(known):,} labelled ones, "
            f"such as {next(iter(split))!r}. Score them against their own split's labels."
        )
