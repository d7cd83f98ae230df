"""One photo's labels as a user writes them, and what is checked whatever the file's format."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.files import located, normalise
from data_pipelines.formats.instances import Box
from data_pipelines.media.photos import MAX_PIXELS

MAX_INSTANCES = 1000
MAX_NAME = 100
SPLITS = ("train", "val", "test")

Pixels = Annotated[int, msgspec.Meta(gt=0)]


class Strict(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A misspelt key would lose labels without a word, so none is passed over."""


class BoxLabel(Strict):
    box: Box
    label: str
    crowd: bool = False
    labelled: bool = True
    """False for a subject whose verbs nobody looked at."""
    score: Any = None
    meta: Any = None
    track: Any = None


class VerbLabel(Strict):
    subject: int
    verb: str
    target: int | None = None
    instrument: int | None = None
    score: Any = None
    meta: Any = None


class LabelLine(Strict):
    """What `predict` writes. Its `score`, `track`, `frame` and `time` are let be, as is `meta`."""

    image: str
    instances: list[BoxLabel]
    interactions: list[VerbLabel] | None = None
    """None where the photo has boxes only, and nothing is known of its verbs."""
    width: Pixels | None = None
    height: Pixels | None = None
    split: str | None = None
    group: str | int | None = None
    frame: Any = None
    time: Any = None
    meta: Any = None


class PhotoLabels(NamedTuple):
    """A line that has been checked, with its names normalised."""

    file: Path
    place: str
    """Such as `line 3` or `task 17`."""
    photo: Path
    line: LabelLine
    in_percent: bool = False
    """Whether the boxes are percentages of the photo's sides, and not pixels."""

    @property
    def name(self) -> str:
        return f"{self.photo} ({self.place})"

    def fault(self, message: str) -> UserError:
        return UserError(f"{self.file}, {self.place}: {message}")


def checked(entry: PhotoLabels) -> PhotoLabels:
    """Normalises the entry's line in place, and raises at its first mistake."""
    line = entry.line
    with located(entry.file, entry.place):
        check_limit("instances", len(line.instances), MAX_INSTANCES)
        check_limit("pixels", (line.width or 1) * (line.height or 1), MAX_PIXELS)
        if (line.width is None) != (line.height is None):
            raise UserError("give both width and height, or neither.")
        _normalise(line)
        _check_boxes(line.instances, entry.in_percent)
        for interaction in line.interactions or ():
            _check_interaction(interaction, line.instances)
    return entry


@lru_cache(4096)
def checked_name(text: str) -> str:
    """Without stray spaces, and with each accent written in one way."""
    name = normalise(" ".join(text.split()))
    if not 0 < len(name) <= MAX_NAME or has_controls(name):
        raise UserError(
            f"{text[:MAX_NAME]!r} cannot be a name. Give 1 to {MAX_NAME} printable characters."
        )
    return name


def has_controls(text: str) -> bool:
    return bool(re.search(r"[\x00-\x1f\x7f-\x9f]", text))


def box_between(x1: float, y1: float, x2: float, y2: float) -> Box:
    """From any two opposite corners, as a box that was dragged past its own edge has them."""
    (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
    return x1, y1, x2, y2


def quarter_turns(degrees: float, box: str) -> int:
    """From 0 to 3. No upright box can stand for one at any other angle."""
    if not min(degrees % 90, -degrees % 90) <= 0.01:
        raise UserError(f"{box} is rotated by {degrees:g} degrees. Set its rotation to 0.")
    return round(degrees / 90) % 4


def check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise UserError(
            f"{count:,} {what} are over the limit of {limit:,} a photo. Cut it into parts."
        )


def _normalise(line: LabelLine) -> None:
    for instance in line.instances:
        instance.label = checked_name(instance.label)
    for interaction in line.interactions or ():
        interaction.verb = checked_name(interaction.verb)
    line.group = None if line.group is None else normalise(str(line.group)) or None
    line.split = (line.split or "").strip().lower() or None
    if line.split not in (None, *SPLITS):
        raise UserError(f"the split is {line.split[:MAX_NAME]!r}. Write train, val or test.")


def _check_boxes(instances: list[BoxLabel], in_percent: bool) -> None:
    if not in_percent and 0 < max((max(each.box) for each in instances), default=0) <= 1:
        raise UserError(
            "every coordinate is at most 1, so the boxes are probably fractions of the photo. "
            "Multiply x by its width and y by its height, to give pixels."
        )
    for index, instance in enumerate(instances):
        x1, y1, x2, y2 = instance.box
        if not math.isfinite(x1 + y1 + x2 + y2):
            raise UserError(f"instance {index} has the box {list(instance.box)}. Give numbers.")
        if x2 < x1 or y2 < y1:
            raise UserError(
                f"instance {index} has the box {list(instance.box)}, where "
                f"{'x2 < x1' if x2 < x1 else 'y2 < y1'}. It is probably [x, y, width, height], "
                "or has its corners swapped. Write [x1, y1, x2, y2]: top left, then bottom right."
            )


def _check_interaction(interaction: VerbLabel, instances: list[BoxLabel]) -> None:
    subject, verb = interaction.subject, interaction.verb
    others = {"target": interaction.target, "instrument": interaction.instrument}
    for role, index in ({"subject": subject} | others).items():
        if index is not None and not 0 <= index < len(instances):
            raise UserError(
                f"the {role} of {verb!r} is {index}, but the photo has {len(instances)} "
                "instances. They are counted from 0, and null stands for none."
            )
        if index is not None and instances[index].crowd:
            raise UserError(f"the {role} of {verb!r} is a crowd. Give it a box of its own.")
    for role, index in others.items():
        if index == subject:
            raise UserError(
                f"instance {subject} is both the subject and the {role} of {verb!r}. "
                f"Write null for a verb without {role}s."
            )
    if not instances[subject].labelled:
        raise UserError(f'instance {subject} does {verb!r}, yet has "labelled": false. Drop one.')
