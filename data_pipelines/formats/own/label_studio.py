"""One Label Studio annotation: rectangles are instances, and relations are interactions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import Dropped
from data_pipelines.formats.own.entries import (
    BoxLabel,
    LabelLine,
    Pixels,
    VerbLabel,
    box_between,
    checked_name,
    quarter_turns,
)

LOCAL_FILES = "/data/local-files/"
VERB_CHOICES = "verb"
"""The name of the choices, on a box, for what it does without a target."""
INSTRUMENT = " (instrument)"
"""After a verb, it labels the relation from the subject to the instrument."""

OTHER_RESULTS = "results that are no rectangle, relation or verb"
WITHOUT_CLASS = "boxes without a class (left out, with their relations)"
LOST_TARGET = "subjects related to a box without a class (kept, but their verbs are left out)"

_RECTANGLES = ("rectanglelabels", "rectangle")

_Link = tuple[Any, str, Any]
"""The subject's id, a label, and the other box's id or None."""


class _Value(msgspec.Struct, gc=False):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float | None = None
    rectanglelabels: list[str] | None = None
    labels: list[str] | None = None
    choices: list[Any] = []


class AnnotationResult(msgspec.Struct, gc=False):
    """A relation, or one thing said about a region. A region's results share its id."""

    type: str
    id: str | int | None = None
    from_name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)
    original_width: Pixels | None = None
    original_height: Pixels | None = None
    from_id: str | int | None = None
    to_id: str | int | None = None
    direction: Literal["right", "left", "bi"] = "right"
    labels: list[str] | None = None


def fill(line: LabelLine, results: list[AnnotationResult], place: str, dropped: Dropped) -> None:
    """Gives the line its size, instances and interactions. Boxes are in percent."""
    rectangles = [each for each in results if each.type in _RECTANGLES]
    ids = {each.id for each in rectangles} - {None}
    if len(ids) < sum(each.id is not None for each in rectangles):
        raise UserError("two rectangles have the same id. Give each box one class.")
    if rectangles:
        line.width, line.height = rectangles[0].original_width, rectangles[0].original_height
    # With <Rectangle> and <Labels> apart, a box's class is in a result of its own.
    classes = {each.id: each.value.labels for each in results if each.type == "labels"}
    positions = {}
    for each in rectangles:
        if names := each.value.rectanglelabels or each.value.labels or classes.get(each.id):
            positions[each.id] = len(line.instances)
            line.instances.append(_instance(each, names))
        else:
            dropped[WITHOUT_CLASS].append(f"{place}: {each.id!r}")
    links: list[_Link] = []
    for result in results:
        if result.type == "relation":
            links += _relation(result, ids)
        elif result.from_name == VERB_CHOICES and result.id in ids:
            links += [(result.id, str(verb), None) for verb in result.value.choices]
        elif result.type not in (*_RECTANGLES, "labels"):
            dropped[OTHER_RESULTS].append(f"{place}: {result.type!r}")
    # With only some of its verbs, a subject would be taught not to do the rest.
    left_out = ids - positions.keys()
    unlabelled = {subject for subject, _, other in links if other in left_out} - left_out
    for id in sorted(unlabelled, key=positions.__getitem__):
        line.instances[positions[id]].labelled = False
        dropped[LOST_TARGET].append(f"{place}: {id!r}")
    line.interactions = list(
        _interactions(
            (positions[subject], label, None if other is None else positions[other])
            for subject, label, other in links
            if subject not in left_out and subject not in unlabelled
        )
    )


def _instance(rectangle: AnnotationResult, names: list[str]) -> BoxLabel:
    """`image_rotation` turns only the annotator's view: a box is stored on the unturned photo."""
    value, name = rectangle.value, f"the box {rectangle.id!r}"
    if len(names) > 1:
        raise UserError(f"{name} has {len(names)} classes. Give it one.")
    if value.x is None or value.y is None or value.width is None or value.height is None:
        raise UserError(f"{name} lacks x, y, width or height. Draw it again.")
    # A box turns clockwise about (x, y), and each of its sides is a share of a side of the photo.
    across, down, turns = value.width, value.height, quarter_turns(value.rotation or 0, name)
    if turns % 2:
        if not rectangle.original_width or not rectangle.original_height:
            raise UserError(f"{name} is rotated, and lacks original_width. Set its rotation to 0.")
        aspect = rectangle.original_width / rectangle.original_height
        across, down = -down / aspect, across * aspect
    if turns >= 2:
        across, down = -across, -down
    return BoxLabel(box_between(value.x, value.y, value.x + across, value.y + down), names[0])


def _relation(relation: AnnotationResult, ids: Collection[object]) -> list[_Link]:
    """A relation from a box to itself has no target."""
    ends = f"from {relation.from_id!r} to {relation.to_id!r}"
    if relation.from_id not in ids or relation.to_id not in ids:
        raise UserError(f"the relation {ends} does not join two rectangles. Draw it again.")
    if not relation.labels:
        raise UserError(
            f"the relation {ends} has no label. Choose its verb in the Relations panel, which "
            "offers those under <Relations> in the labelling config, or delete it."
        )
    pair = relation.from_id, relation.to_id
    pairs = {"right": [pair], "left": [pair[::-1]], "bi": [pair, pair[::-1]]}[relation.direction]
    return [(a, label, None if a == b else b) for a, b in pairs for label in relation.labels]


def _interactions(links: Iterable[tuple[int, str, int | None]]) -> Iterator[VerbLabel]:
    """A row for each target, with the first instrument, and one for each further instrument."""
    roles: dict[tuple[int, str], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for subject, text, other in links:
        label = checked_name(text)
        targets, instruments = roles[subject, label.removesuffix(INSTRUMENT)]
        if other is not None:
            (instruments if label.endswith(INSTRUMENT) else targets).append(other)
    for (subject, verb), (targets, instruments) in roles.items():
        target, instrument = next(iter(targets), None), next(iter(instruments), None)
        yield VerbLabel(subject, verb, target, instrument)
        yield from (VerbLabel(subject, verb, other, instrument) for other in targets[1:])
        yield from (VerbLabel(subject, verb, target, other) for other in instruments[1:])
