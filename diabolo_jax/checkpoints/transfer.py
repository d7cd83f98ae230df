"""Carries weights to another model, matching classes, verbs and roles by name."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_photos import TrainingPhotos
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import Weights, variables, with_weights
from diabolo_jax.settings import Thresholds

OutputNames = Mapping[str, Sequence[str | None]]
"""For each `Axis`, what its positions stand for."""


class Initialised(NamedTuple):
    model: Diabolo
    origin: str
    """Where the weights came from. It goes with every result, since it can lift the scores."""
    notes: list[str]
    random: str
    """What of the detector has got no trained weights, if anything."""
    learned: TrainingPhotos = TrainingPhotos()
    lexicon: tuple[str, ...] = ()
    new_verbs: tuple[str, ...] = ()
    """Those of a head over SigLIP that have got no weights."""
    thresholds: Thresholds | None = None
    """An earlier model's, for uncalibrated scores, if they suit this one."""


def output_names(taxonomy: Taxonomy) -> OutputNames:
    verbs = [verb.name for verb in taxonomy.verbs]
    # Not `role.name`: what V-COCO calls `ride_instr` is `ride_obj` in other labels.
    roles = [verbs[role.verb] + " (instrument)" * role.slot for role in taxonomy.roles]
    return {"classes": taxonomy.classes, "verbs": verbs, "roles": roles}


def transfer(
    model: Diabolo,
    weights: Weights,
    theirs: OutputNames,
    origin: str,
    ours: OutputNames | None = None,
) -> Initialised:
    """Classes, verbs and roles that both sides name keep their weights; the rest start afresh."""
    fresh, ours = variables(model), ours or output_names(model.taxonomy)
    taken = {}
    for name, value in weights.items():
        axis = getattr(fresh.get(name), "axis", None) or ()
        axes = (axis,) if isinstance(axis, str) else axis
        if axes and value.shape[: -len(axes)] == fresh[name].shape[: -len(axes)]:
            places = [_places(theirs[each], ours[each]) for each in axes]
            here, there = (np.ix_(*side) for side in zip(*places, strict=True))
            merged = fresh[name].get_value().copy()
            merged[..., *here] = value[..., *there]
            value = merged
        if name not in fresh or value.shape != fresh[name].shape:
            raise mismatch(model, name, origin)
        taken[name] = np.ascontiguousarray(value)
    parts = {tuple(name.split("/")[:2]) for name in taken}
    if absent := [name for name in fresh.keys() - taken if tuple(name.split("/")[:2]) in parts]:
        raise mismatch(model, min(absent), origin)
    random = _random(theirs, model.taxonomy)
    return Initialised(with_weights(model, taken), origin, _differences(theirs, ours), random)


def _random(theirs: OutputNames, taxonomy: Taxonomy) -> str:
    if "classes" not in theirs:
        return "all of the detector but its backbone"
    known = folded(theirs["classes"])
    new = [name for name in taxonomy.classes if name.casefold() not in known]
    return f"the detector of {', '.join(new)}" if new else ""


def _places(theirs: Sequence[str | None], ours: Sequence[str | None]) -> tuple[list[int], ...]:
    """Of the names that both have: among ours, and among theirs."""
    there = {name: place for place, name in enumerate(folded(theirs))}
    shared = {here: there[name] for here, name in enumerate(folded(ours)) if name in there}
    return list(shared), list(shared.values())


def folded(names: Sequence[str | None]) -> list[str | None]:
    """A user's `Person` is COCO's `person`."""
    return [name and name.casefold() for name in names]


def _differences(theirs: OutputNames, ours: OutputNames) -> list[str]:
    notes = []
    for axis in theirs:
        for fate, these, others in (("start afresh", ours, theirs), ("are dropped", theirs, ours)):
            shared = folded(others[axis])
            if names := [name for name in these[axis] if name and name.casefold() not in shared]:
                notes.append(f"{axis.capitalize()} that {fate}: {', '.join(names)}")
    return notes


def mismatch(model: Diabolo, name: str, origin: str) -> UserError:
    return UserError(
        f"The starting weights ({origin}) do not fit model.detector={model.settings.detector} at "
        f"{name}. Give the `model` keys the values that those weights were trained with."
    )
