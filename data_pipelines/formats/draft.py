"""Labels that still refer to things by id and name, and how they become `Scene`s."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.scene import NONE, Scene, without_redundant
from data_pipelines.taxonomy import Id, Taxonomy

Dropped = defaultdict[str, list[str]]
"""`Split.dropped`, while it is being filled."""

MISSING_PHOTOS = "photos that are missing"
UNREADABLE_PHOTOS = "photos that cannot be read"
UNLABELLED_PHOTOS = "listed photos that have no labels"
OTHER_OBJECTS = "objects outside the classes"
NOT_SUBJECTS = "verbs of things that cannot be a subject"


class Instance(msgspec.Struct, gc=False):
    """A box, `[x1, y1, x2, y2]` in pixels. Its id need be unique within its photo only."""

    id: str
    category: str
    box: tuple[float, float, float, float]
    area: float
    crowd: bool = False
    ignored: bool = False


class Action(NamedTuple):
    """One verb that a subject does, with the ids of the instances that take part."""

    subject: str
    verb: str
    target: str | None = None
    instrument: str | None = None


@dataclass(slots=True)
class Draft:
    """One photo's labels, as a reader gathers them."""

    id: Id
    width: int
    height: int
    origin: Path
    """The file that messages about its actions name."""
    file_name: str = ""
    image: Path | None = None
    instances: list[Instance] = field(default_factory=list)
    labelled: set[str] = field(default_factory=set)
    actions: list[Action] = field(default_factory=list)


def resolve(drafts: Iterable[Draft], taxonomy: Taxonomy, dropped: Dropped) -> Split:
    """Turn ids and names into positions. Instances of classes outside `taxonomy` are dropped."""
    scenes = [_scene(draft, taxonomy, dropped) for draft in drafts]
    return Split(taxonomy, scenes, {why: names for why, names in dropped.items() if names})


def _check_references(draft: Draft, verbs: Mapping[str, int]) -> None:
    if not draft.labelled:
        return
    where = f"{draft.origin}, photo {draft.id}"
    known: set[str | None] = {None}
    for instance in draft.instances:
        if instance.id in known:
            raise UserError(f"{where}: two boxes have the id {instance.id}. Give each its own.")
        known.add(instance.id)
    named: set[str | None] = {*draft.labelled}
    for action in draft.actions:
        if action.verb not in verbs:
            raise UserError(f"{where}: unknown verb {action.verb!r}. Spell it as the dataset does.")
        named.update((action.target, action.instrument))
    if missing := named - known:
        raise UserError(
            f"{where}: an interaction names the id {min(map(str, missing))}, which no box of that "
            "photo has. Correct the id, or use the boxes that these verbs were labelled on."
        )


def _scene(draft: Draft, taxonomy: Taxonomy, dropped: Dropped) -> Scene:
    """A target or instrument that was dropped becomes NONE."""
    classes, verbs = taxonomy.class_indices, taxonomy.verb_indices
    _check_references(draft, verbs)
    for instance in draft.instances:
        if instance.category not in classes:
            dropped[OTHER_OBJECTS].append(f"{draft.id}: {instance.category}")
    kept = [instance for instance in draft.instances if instance.category in classes]
    subjects = {each.id for each in kept if each.category in taxonomy.subjects} & draft.labelled
    at: dict[str | None, int] = {instance.id: index for index, instance in enumerate(kept)}
    rows = []
    for subject, verb, target, instrument in draft.actions:
        if subject in subjects:
            rows.append((at[subject], verbs[verb], at.get(target, NONE), at.get(instrument, NONE)))
        else:
            dropped[NOT_SUBJECTS].append(f"{draft.id}: {verb}")
    return Scene(
        id=draft.id,
        image=draft.image,
        width=draft.width,
        height=draft.height,
        boxes=np.array([each.box for each in kept], np.float64).reshape(-1, 4),
        classes=np.array([classes[each.category] for each in kept], np.int32),
        areas=np.array([each.area for each in kept], np.float64),
        crowd=np.array([each.crowd for each in kept], bool),
        ignored=np.array([each.ignored for each in kept], bool),
        labelled=np.array([each.id in subjects for each in kept], bool),
        interactions=np.array(without_redundant(rows), np.int32).reshape(-1, 4),
    )
