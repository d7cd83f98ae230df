"""Which of a user's photos train the model, and which are held out."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from data_pipelines.datasets.source import NO_SCORE
from data_pipelines.errors import UserError
from data_pipelines.formats.draft import Dropped
from data_pipelines.formats.own.entries import SPLITS, PhotoLabels
from data_pipelines.formats.own.holdout import hash_photos, held_out_by_names, held_out_hashes

COPIES = "copies of a held-out photo"


def choose(
    entries: Sequence[PhotoLabels], eval_split: str, rule: str, side: str, dropped: Dropped
) -> list[PhotoLabels]:
    """The entries of one side, `train` or `eval_split`. Each one's photo must exist."""
    file = entries[0].file
    if eval_split == "all":
        return list(entries)
    originals, sides = _originals(entries), _marked_sides(entries)
    if eval_split == "test":
        if "test" not in sides:
            raise UserError(
                f'No photo in {file} has "split": "test". Mark some, or set data.eval_split to '
                "val, or to all for a model that is trained."
            )
        sides = ["train" if each == "val" else each for each in sides]
    elif "val" not in sides and rule != "marked":
        sides = _with_a_tenth(entries, originals, sides, rule)
    strictest: dict[int, str] = {}
    for original, each in zip(originals, sides, strict=True):
        strictest[original] = max(each, strictest.get(original, each), key=SPLITS.index)
    chosen = []
    for entry, original, each in zip(entries, originals, sides, strict=True):
        if each == side == strictest[original]:
            chosen.append(entry)
        elif each == side:
            dropped[COPIES].append(entry.name)
    if not chosen and side == "train":
        raise UserError(
            f"{file} leaves no photo for train with data.eval_split={eval_split}: each is held "
            'out, or is a copy of one that is. Add photos, or mark fewer with "split".'
        )
    if not chosen:
        dropped[NO_SCORE].append(str(file))
    return chosen


def _marked_sides(entries: Sequence[PhotoLabels]) -> list[str]:
    """A line without a split follows its group, or else trains."""
    marked: dict[object, PhotoLabels] = {}
    for entry in entries:
        if entry.line.group and entry.line.split:
            first = marked.setdefault(entry.line.group, entry)
            if first.line.split != entry.line.split:
                raise entry.fault(
                    f"the group {entry.line.group!r} is in {entry.line.split} here, and in "
                    f"{first.line.split} at {first.place}. Give it one split, or make two groups."
                )
    return [marked.get(entry.line.group, entry).line.split or "train" for entry in entries]


def _with_a_tenth(
    entries: Sequence[PhotoLabels], originals: list[int], sides: list[str], rule: str
) -> list[str]:
    """A copy without a group follows its original."""
    own = hash_photos(entries, with_folders=rule != "names")
    hashes = [own[i if entries[i].line.group else first] for i, first in enumerate(originals)]
    photos = list(zip(entries, hashes, sides, strict=True))
    free = [(entry, each) for entry, each, side in photos if side == "train"]
    held = (
        held_out_by_names({each for _, each in free}) if rule == "names" else held_out_hashes(free)
    )
    if rule == "names" and not held:
        return _with_a_tenth(entries, originals, sides, "balanced")
    return ["val" if side == "train" and each in held else side for _, each, side in photos]


def _originals(entries: Sequence[PhotoLabels]) -> list[int]:
    """For each entry, the first whose photo has the same bytes."""
    sizes = [entry.photo.stat().st_size for entry in entries]
    counts, first = Counter(sizes), dict[bytes, int]()
    return [
        first.setdefault(_digest(entry.photo), index) if counts[size] > 1 else index
        for index, (entry, size) in enumerate(zip(entries, sizes, strict=True))
    ]


def _digest(photo: Path) -> bytes:
    try:
        return hashlib.sha256(photo.read_bytes()).digest()
    except OSError:
        return bytes(photo)  # It is reported when it is read for the records.
