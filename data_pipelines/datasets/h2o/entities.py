"""H2O's own label format: a file of entities for each photo, and mending its faulty ids."""

import re
from collections import defaultdict
from pathlib import Path

import msgspec
from PIL import Image

from data_pipelines.datasets.h2o.taxonomy import H2O
from data_pipelines.formats.draft import (
    UNLABELLED_PHOTOS,
    UNREADABLE_PHOTOS,
    Action,
    Draft,
    Dropped,
    Instance,
)
from data_pipelines.formats.files import read_json
from data_pipelines.taxonomy import Id

FOREIGN_ENTITIES = "entities of another photo"
REPEATED_IDS = "ids that repeat in a photo (a copy of a box is left out; other boxes are kept)"
DANGLING_IDS = "people whose verbs name no one box (the verbs are left out; the box is kept)"

_EXCLUSIVE = {verb.name for verb in H2O.verbs if verb.category.exclusive}
_ROLE_COUNTS = {verb.name: len(verb.roles) for verb in H2O.verbs}


class _Geometry(msgspec.Struct, rename="camel"):
    vertices: tuple[float, float, float, float]
    is_normalized: bool = True


class _Action(msgspec.Struct, rename="camel"):
    value: str
    target_id: Id | None = None
    instrument_id: Id | None = None


class _Entity(msgspec.Struct, rename="camel"):
    id: Id
    category: str
    geometry: _Geometry
    actions: list[_Action] | None = None
    source_id: Id | None = None


class _EntitiesFile(msgspec.Struct):
    entities: list[_Entity]


def read_entities(path: Path, photo: Path, dropped: Dropped) -> Draft | None:
    """One photo's labels, or None if its size cannot be read or they are all another photo's."""
    try:
        with Image.open(photo) as image:
            width, height = image.size
    except (OSError, Image.DecompressionBombError):
        dropped[UNREADABLE_PHOTOS].append(photo.name)
        return None
    listed, entities = read_json(path, _EntitiesFile, "an H2O label file").entities, []
    for entity in listed:
        if entity.source_id != path.stem and re.fullmatch(r"H[HO]\d+", str(entity.source_id)):
            dropped[FOREIGN_ENTITIES].append(f"{path.stem}: {entity.id}, of {entity.source_id}")
        else:
            entities.append(entity)
    if listed and not entities:
        dropped[UNLABELLED_PHOTOS].append(path.stem)
        return None
    draft = Draft(path.stem, width, height, origin=path, image=photo)
    draft.instances = [_instance(entity, width, height) for entity in entities]
    for entity, id in zip(entities, make_ids_unique(draft, dropped), strict=True):
        # Every labelled person has a posture and a motion, so no actions means no labels.
        if entity.actions:
            draft.labelled.add(id)
            draft.actions += [_action(id, str(entity.id), action) for action in entity.actions]
    return draft


def _instance(entity: _Entity, width: int, height: int) -> Instance:
    scales = (width, height) * 2 if entity.geometry.is_normalized else (1,) * 4
    # Rounding undoes the error of the division, so that a whole pixel comes back whole.
    x1, y1, x2, y2 = (
        round(vertex * scale, 6)
        for vertex, scale in zip(entity.geometry.vertices, scales, strict=True)
    )
    return Instance(str(entity.id), entity.category, (x1, y1, x2, y2), (x2 - x1) * (y2 - y1))


def _action(subject: str, own_id: str, action: _Action) -> Action:
    """The person's own id stands for none. Only some verbs take an instrument."""
    ids = (action.target_id, action.instrument_id)[: _ROLE_COUNTS.get(action.value, 0)]
    actors = [None if id in (None, "") or str(id) == own_id else str(id) for id in ids]
    if subject != own_id and action.value not in _EXCLUSIVE and str(action.target_id) == own_id:
        actors[:1] = [own_id]  # Another box has that id too, and may be what is meant.
    return Action(subject, action.value, *actors)


def make_ids_unique(draft: Draft, dropped: Dropped) -> list[str]:
    """Merges copies of a box, and renames different boxes of one id, which then names none.

    Returns the id of each instance that the draft had.
    """
    by_id: dict[str, dict[object, Instance]] = defaultdict(dict)
    firsts = []
    for each in draft.instances:
        if by_id[each.id]:
            dropped[REPEATED_IDS].append(f"{draft.id}: {each.id}")
        firsts.append(by_id[each.id].setdefault((each.category, each.box), each))
    for id, namesakes in by_id.items():
        if len(namesakes) > 1:
            for number, each in enumerate(namesakes.values(), 1):
                each.id = f"{id} (box {number})"
    draft.instances = list({each.id: each for each in firsts}.values())
    return [each.id for each in firsts]


def unlabel_dangling(draft: Draft, dropped: Dropped) -> None:
    """With only some of their verbs, a person would be taught and scored as not doing the rest."""
    known = {None, *(each.id for each in draft.instances)}
    dangling = {person: person for person in draft.labelled - known}
    for action in draft.actions:
        if unknown := {action.target, action.instrument} - known:
            dangling[action.subject] = min(map(str, unknown))
    for person, id in sorted(dangling.items()):
        dropped[DANGLING_IDS].append(f"{draft.id}: person {person}, id {id}")
    draft.labelled -= dangling.keys()
    draft.actions = [action for action in draft.actions if action.subject not in dangling]
