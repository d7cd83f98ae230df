"""`data.split_rule=names`: the tenth that version 0.1.0 held out, on which its runs depend."""

import os
from collections.abc import Sequence

from data_pipelines.formats.own.entries import Entry
from data_pipelines.formats.own.splits import marked_sides, originals_of
from data_pipelines.formats.own.tenth import TENTH, lot


def mark_val(entries: Sequence[Entry]) -> None:
    """Gives each line its split, as if the user had written it."""
    present = [entry for entry in entries if os.path.isfile(entry.photo)]  # noqa: PTH113
    sides = marked_sides(present)
    firsts = (
        entry if entry.line.group else present[original]
        for entry, original in zip(present, originals_of(present), strict=True)
    )
    lots = [
        lot(f"group {first.line.group}" if first.line.group else f"photo {first.photo.stem}")
        for first in firsts
    ]
    drawn = {each for each, side in zip(lots, sides, strict=True) if side == "train"}
    if "val" in sides or len(drawn) < 2:
        return
    # Where all lots fall on one side, the nearest crosses over.
    bound = min(max(TENTH, min(drawn) + 1), max(drawn))
    for entry, each, side in zip(present, lots, sides, strict=True):
        entry.line.split = "val" if side == "train" and each < bound else side
