"""Draws interactions on a photo: a colour for each subject, an arrow to each of its targets."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.media.photos import Pixels, Size
from diabolo_jax.visualization.drawing import strokes, tags
from diabolo_jax.visualization.drawing.room import Room
from diabolo_jax.visualization.drawing.strokes import Colour, Points
from diabolo_jax.visualization.drawing.tags import Line

__all__ = ["Continuity", "draw", "enlarged"]

# fmt: off
PALETTE = (
    (255, 196, 46), (64, 205, 255), (255, 128, 178), (112, 226, 122), (190, 160, 255),
    (255, 148, 82), (72, 228, 200), (214, 232, 84), (140, 176, 255), (255, 128, 120),
)
"""All light, so that dark text reads on each."""
# fmt: on
BYSTANDER = (226, 230, 236)

SMALL_SIDE, ENLARGED_SIDE = 480, 640
"""A photo with no side as long as the first is enlarged past the second, so that words fit."""
SMALLEST_TEXT = 11
"""In pixels."""
TEXT_SHARE = 1 / 40
"""Of the picture's side, where there are few tags."""
FEW_TAGS = 14
FEW_BYSTANDERS, SMALL_AREA = 6, 100
"""Bystanders keep off a box that takes part if they are more, or it has fewer square units."""
FAINT = 0.25
"""The opacity of their own boxes there."""
MOST_VERBS, VERBS_IN_ALL = 4, 36
"""On one tag, and in the picture. Past those, a tag counts its less likely verbs."""


class Link(NamedTuple):
    """All that one subject does to one instance, or with it, or else alone."""

    subject: int
    other: int | None
    as_instrument: bool = False


@dataclass
class Continuity:
    """What one frame of a video leaves for the next."""

    colours: dict[int, Colour] = field(default_factory=dict)
    """Of each subject's track."""
    offsets: dict[Hashable, Points] = field(default_factory=dict)
    """How far each tag had to move."""
    unit: int | None = None


def enlarged(photo: Image.Image) -> Image.Image:
    if max(photo.size) >= SMALL_SIDE:
        return photo
    factor = math.ceil(ENLARGED_SIDE / max(photo.size))
    return photo.resize((photo.width * factor, photo.height * factor))


def draw(
    photo: Image.Image,
    size: Size,
    instances: Sequence[Instance],
    interactions: Sequence[Interaction],
    text_size: int | None = None,
    continuity: Continuity | None = None,
) -> Image.Image:
    """A new picture of the photo's size, whatever the `size` that the boxes are measured in.

    `text_size`, in pixels, also sets the width of the lines.
    """
    scale = np.tile(np.divide(photo.size, size), 2)
    boxes = np.reshape([each.box for each in instances], (-1, 4)) * scale
    boxes = boxes.clip(0, photo.size * 2)
    earlier = continuity or Continuity()
    links, colours = _links(interactions), _colours(instances, interactions, earlier.colours)
    unit = text_size or _text_size(photo, len(links) + len(colours))
    earlier.unit = unit = min(unit, earlier.unit or unit)
    arrows = {
        link: strokes.route(boxes[link.subject], boxes[link.other], unit, link.as_instrument)
        for link in links
        if link.other is not None
    }
    clear = _kept_clear(boxes[[*colours]], len(boxes) - len(colours), unit)
    room = Room(photo.size, unit, earlier.offsets)
    placed = _place_tags(room, instances, boxes, links, arrows, colours, clear)
    earlier.offsets = room.offsets

    bare = np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
    canvas = bare.copy()
    for box in np.delete(boxes, [*colours], 0):
        strokes.box(canvas, box, BYSTANDER, unit / 2)
    _fade(canvas, bare, clear)
    for index in sorted(colours):
        strokes.box(canvas, boxes[index], colours[index], unit)
    for link, path in arrows.items():
        strokes.arrow(canvas, path, colours[link.subject], unit, dashed=link.as_instrument)
    for each in placed:
        strokes.leader(canvas, each.leader, each.colour, unit)
    picture = Image.fromarray(canvas)
    for each in placed:
        picture.paste(each.tag, each.corner, each.tag)
    return picture


def _links(interactions: Sequence[Interaction]) -> dict[Link, list[Line]]:
    """The likeliest come first, and so get the best places."""
    links: dict[Link, dict[str, Line]] = defaultdict(dict)
    for each in sorted(interactions, key=lambda each: -(each.score or 0)):
        if each.target is not None or each.instrument is None:
            line = Line(each.verb, each.score)
            links[Link(each.subject, each.target)].setdefault(each.verb, line)
        if each.instrument is not None:
            line = Line(f"{each.verb} with", each.score if each.target is None else None)
            links[Link(each.subject, each.instrument, True)].setdefault(each.verb, line)
    most = min(MOST_VERBS, max(1, VERBS_IN_ALL // max(len(links), 1)))
    return {link: _first(most, [*lines.values()]) for link, lines in links.items()}


def _first(most: int, lines: list[Line]) -> list[Line]:
    return lines if len(lines) <= most + 1 else [*lines[:most], Line(f"+{len(lines) - most} more")]


def _colours(
    instances: Sequence[Instance], interactions: Sequence[Interaction], tracks: dict[int, Colour]
) -> dict[int, Colour]:
    """Subjects keep their tracks' colours, or else go from left to right. Targets follow them."""
    subjects = {each.subject for each in interactions}
    ordered = sorted(subjects, key=lambda index: sum(instances[index].box[::2]))
    colours: dict[int, Colour] = {
        index: PALETTE[place % len(PALETTE)] for place, index in enumerate(ordered)
    }
    colours |= {at: tracks[each.track] for at, each in enumerate(instances) if each.track in tracks}
    for each in interactions:
        for other in (each.target, each.instrument):
            if other is not None:
                colours.setdefault(other, colours[each.subject])
    return colours


def _text_size(photo: Image.Image, tag_count: int) -> int:
    """It grows with the picture, and shrinks in a crowd. Every other measure follows it."""
    side = (photo.width * photo.height) ** 0.5
    crowding = max(0.6, min(1, (FEW_TAGS / max(tag_count, 1)) ** 0.35))
    return max(SMALLEST_TEXT, round(side * TEXT_SHARE * crowding))


def _kept_clear(taking_part: np.ndarray, bystanders: int, unit: int) -> np.ndarray:
    areas = np.prod(taking_part[:, 2:] - taking_part[:, :2], 1) / unit**2
    return taking_part if bystanders > FEW_BYSTANDERS else taking_part[areas < SMALL_AREA]


def _fade(canvas: Pixels, bare: Pixels, boxes: np.ndarray) -> None:
    """What has been drawn within the boxes, and only once where they overlap."""
    corners = boxes.round().astype(int)
    areas = [np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in corners if x1 < x2 and y1 < y2]
    faded = [cv2.addWeighted(canvas[area], FAINT, bare[area], 1 - FAINT, 0) for area in areas]
    for area, pixels in zip(areas, faded, strict=True):
        canvas[area] = pixels


class _Placed(NamedTuple):
    tag: Image.Image
    corner: tuple[int, int]
    leader: Points
    colour: Colour


def _place_tags(
    room: Room,
    instances: Sequence[Instance],
    boxes: np.ndarray,
    links: dict[Link, list[Line]],
    arrows: dict[Link, Points],
    colours: dict[int, Colour],
    clear: np.ndarray,
) -> list[_Placed]:
    """Verbs choose first, then the names of what takes part, and last those of bystanders."""
    for index in colours:
        room.spare_box(boxes[index])
    for path in arrows.values():
        room.spare_arrow(path)
    placed = []

    def put_on_box(index: int) -> None:
        instance, verbs = instances[index], links.get(Link(index, None), [])
        colour = colours.get(index, BYSTANDER)
        name = instance.label if instance.track is None else f"{instance.label} {instance.track}"
        tag = tags.render(Line(name, instance.score), verbs, colour, room.unit)
        if spot := room.on_box(tag.size, boxes[index], index in colours, instance.track):
            placed.append(_Placed(tag, *spot, colour))

    for link, lines in links.items():
        if link.other is None:
            put_on_box(link.subject)
            continue
        tag = tags.render(None, lines, colours[link.subject], room.unit)
        key = instances[link.subject].track, instances[link.other].track, link.as_instrument
        if spot := room.on_arrow(tag.size, arrows[link], key):
            placed.append(_Placed(tag, *spot, colours[link.subject]))
    for index in sorted(colours):
        if Link(index, None) not in links:
            put_on_box(index)
    room.reserve(clear, [*arrows.values(), *(each.leader for each in placed)])
    for index in range(len(boxes)):
        if index not in colours:
            put_on_box(index)
    return placed
