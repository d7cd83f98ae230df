"""Chooses about a tenth of a user's photos to hold out, where their labels mark none."""

import hashlib
import math
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_pipelines.formats.own.entries import PhotoLabels

TENTH = 2**64 // 10
LEAST, MOST = 0.08, 0.13
"""Of the photos. Within these shares only hashes decide, so no photo moves as the file grows."""

Name = tuple[str, str]
"""A kind, `verb` or `class`, and a name of that kind."""


@dataclass(eq=False)
class _Unit:
    """Photos that stay together: a group, or a photo and its copies."""

    hash: int
    size: int = 0
    names: set[Name] = field(default_factory=set)


def hash_photos(entries: Sequence[PhotoLabels], with_folders: bool) -> list[int]:
    """By group, or else by name without ending and with at most the folders that tell it apart."""
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[entry.photo.stem].append(entry.photo.parent)
    shared = {stem: os.path.commonpath(folders) for stem, folders in namesakes.items()}

    def stable_hash(entry: PhotoLabels) -> int:
        path = Path(os.path.relpath(entry.photo, shared[entry.photo.stem]))
        name = path.with_suffix("") if with_folders else entry.photo.stem
        key = f"group {entry.line.group}" if entry.line.group else f"photo {name}"
        encoded = unicodedata.normalize("NFC", key).encode(errors="surrogateescape")
        return int.from_bytes(hashlib.sha256(encoded).digest()[:8])

    return [stable_hash(entry) for entry in entries]


def held_out_by_names(hashes: set[int]) -> set[int]:
    """`data.split_rule=names`: the tenth that version 0.1.0 held out, on which its runs depend."""
    if len(hashes) < 2:
        return set()
    # Where all hashes fall on one side, the nearest crosses over.
    bound = min(max(TENTH, min(hashes) + 1), max(hashes))
    return {each for each in hashes if each < bound}


def held_out_hashes(photos: Sequence[tuple[PhotoLabels, int]]) -> set[int]:
    """Given each photo with its hash. It is empty if training can spare none."""
    units = {each: _Unit(each) for each in sorted({each for _, each in photos})}
    for entry, each in photos:
        units[each].size += 1
        units[each].names.update(("verb", row.verb) for row in entry.line.interactions or ())
        units[each].names.update(("class", instance.label) for instance in entry.line.instances)
    # Training keeps a class of its own too, unless that leaves nothing to score.
    held = _choose([*units.values()], ("verb", "class")) or _choose([*units.values()], ("verb",))
    return {unit.hash for unit in held}


def _choose(units: list[_Unit], kept_kinds: tuple[str, ...]) -> set[_Unit]:
    """`units` are in the order of their hashes. Every name of `kept_kinds` stays in training."""
    total = sum(unit.size for unit in units)
    least = math.ceil(LEAST * total)
    most = max(least, MOST * total)
    everywhere = Counter(name for unit in units for name in unit.names)
    training, held, size = everywhere.copy(), set[_Unit](), 0

    def take(among: Sequence[_Unit], limit: float, is_wanted: Callable[[_Unit], bool]) -> None:
        nonlocal size
        for unit in among:
            fits = is_wanted(unit) and unit not in held and size + unit.size <= limit
            if fits and all(training[name] > 1 for name in unit.names if name[0] in kept_kinds):
                held.add(unit)
                training.subtract(unit.names)
                size += unit.size

    def has_unscored_verb(unit: _Unit) -> bool:
        return any(name[0] == "verb" and training[name] == everywhere[name] for name in unit.names)

    smallest_first = sorted(units, key=lambda unit: unit.size)
    take(units, most, lambda unit: unit.hash < TENTH)
    take(units, most, has_unscored_verb)
    take(smallest_first, total / 3, has_unscored_verb)
    take(units, most, lambda _: size < least)
    take(smallest_first, total / 3, lambda _: size < least)
    take(smallest_first, total / 2, lambda _: not size)
    return held
