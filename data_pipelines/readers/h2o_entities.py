"""H2O's own label format: a file of entities for each photo."""

from pathlib import Path

import msgspec
from PIL import Image

from data_pipelines.readers.draft import UNREADABLE_PHOTOS, Action, Draft, Dropped, Instance
from data_pipelines.readers.files import read_json
from data_pipelines.readers.taxonomies import H2O
from data_pipelines.taxonomy import Id

_ROLE_COUNTS = {verb.name: len(verb.roles) for verb in H2O.verbs}


class _Geometry(msgspec.Struct, rename="camel"):
    vertices: tuple[float, float, float, float]
    is_normalized: bool = True


class _Action(msgspec.Struct, rename="camel"):
    value: str
    target_id: Id | None = None
    instrument_id: Id | None = None


class _Entity(msgspec.Struct):
    id: Id
    category: str
    geometry: _Geometry
    actions: list[_Action] | None = None


class _EntitiesFile(msgspec.Struct):
    entities: list[_Entity]


def read_entities(path: Path, photo: Path, dropped: Dropped) -> Draft | None:
    """One photo's labels, or None if its size, which they are fractions of, cannot be read."""
    try:
        with Image.open(photo) as image:
            width, height = image.size
    except (OSError, Image.DecompressionBombError):
        dropped[UNREADABLE_PHOTOS].append(photo.name)
        return None
    draft = Draft(path.stem, width, height, origin=path, image=photo)
    for entity in read_json(path, _EntitiesFile, "an H2O label file").entities:
        draft.instances.append(_instance(entity, width, height))
        # Every labelled person has a posture and a motion, so no actions means no labels.
        if entity.actions:
            draft.labelled.add(str(entity.id))
            draft.actions += [_action(str(entity.id), action) for action in entity.actions]
    return draft


def _instance(entity: _Entity, width: int, height: int) -> Instance:
    scales = (width, height) * 2 if entity.geometry.is_normalized else (1,) * 4
    # Rounding undoes the error of the division, so that a whole pixel comes back whole.
    x1, y1, x2, y2 = (
        round(vertex * scale, 6)
        for vertex, scale in zip(entity.geometry.vertices, scales, strict=True)
    )
    return Instance(str(entity.id), entity.category, (x1, y1, x2, y2), (x2 - x1) * (y2 - y1))


def _action(subject: str, action: _Action) -> Action:
    """The person's own id stands for none. Only some verbs take an instrument."""
    ids = (action.target_id, action.instrument_id)[: _ROLE_COUNTS.get(action.value, 0)]
    actors = [None if id in (None, "") or str(id) == subject else str(id) for id in ids]
    return Action(subject, action.value, *actors)
