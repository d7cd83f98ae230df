"""What can be detected and done. Datasets differ in these values, never in code.

A field that is UNSET is false, and is not stored, so it changes no fingerprint of records.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from msgspec import UNSET, UnsetType

Id = int | str
"""A photo's or a class's id, kept as the label file gives it."""

Targets = Literal["object", "person", "either"]
"""`person` stands for any class that can be a subject, and `object` for the others."""

Pair = tuple[str, str]
"""A verb, and the class of its target."""


@dataclass(frozen=True)
class Category:
    """A family of verbs.

    A subject does exactly one verb of each exclusive category, and those verbs share one target.
    """

    name: str
    targets: Targets = "either"
    exclusive: bool = False


@dataclass(frozen=True)
class Verb:
    """`roles` names the target and then the instrument, as far as the verb has them."""

    name: str
    category: Category
    roles: tuple[str, ...] = ()


class Role(NamedTuple):
    """A verb-role: one verb's target (slot 0) or its instrument (slot 1)."""

    name: str
    verb: int
    slot: int
    targets: Targets


@dataclass(frozen=True)
class Protocol:
    """Where the benchmarks' scoring rules differ."""

    several_targets: bool = False
    keep_empty_boxes: bool = False
    count_absent_classes: bool = False
    """Whether a class without positives counts as 0 in the mean, or is left out of it."""
    often_left_out: tuple[str, ...] = ()
    """Verbs that papers leave out of the mean, so that a second mean is given without them."""
    boxed_by_pair: bool | UnsetType = UNSET
    """Whether only the instances that interact are boxed, and anew for each verb."""


@dataclass(frozen=True)
class Taxonomy:
    """Classes, verbs and scoring rules. Everything else refers to them by position."""

    name: str
    classes: tuple[str, ...]
    class_ids: tuple[Id, ...]
    verbs: tuple[Verb, ...] = ()
    subjects: tuple[str, ...] = ("person",)
    protocol: Protocol = Protocol()
    pairs: tuple[Pair, ...] | UnsetType = UNSET
    """If set, only these are predicted, and every verb needs a target."""
    unseen: tuple[Pair, ...] | UnsetType = UNSET
    """The pairs that a zero-shot split holds out of training."""

    @cached_property
    def class_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    @cached_property
    def verb_indices(self) -> dict[str, int]:
        return {verb.name: index for index, verb in enumerate(self.verbs)}

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        """Every verb-role, named as in prediction rows: `hold_obj`, `cut_instr`."""
        return tuple(
            Role(
                f"{verb.name}_{role}", i, slot, self.instruments if slot else verb.category.targets
            )
            for i, verb in enumerate(self.verbs)
            for slot, role in enumerate(verb.roles)
        )

    @property
    def instruments(self) -> Targets:
        """A person is no instrument, but another subject, such as a robot, may be one."""
        return "object" if self.subjects == ("person",) else "either"

    @cached_property
    def role_verbs(self) -> Int[np.ndarray, " roles"]:
        return np.array([role.verb for role in self.roles], np.int32)

    @cached_property
    def is_subject(self) -> tuple[bool, ...]:
        """For each class, whether its instances can do verbs."""
        return tuple(name in self.subjects for name in self.classes)

    @property
    def taught_pairs(self) -> set[Pair]:
        return {*(self.pairs or ())} - {*(self.unseen or ())}

    def pair_mask(self, pairs: Iterable[Pair]) -> Bool[np.ndarray, "verbs classes"]:
        mask = np.zeros((len(self.verbs), len(self.classes)), bool)
        for verb, name in pairs:
            mask[self.verb_indices[verb], self.class_indices[name]] = True
        return mask
