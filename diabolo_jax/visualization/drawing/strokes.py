"""Boxes and arrows, smooth and dark-edged so that they show on any ground.

`unit` is the height of the picture's text, in pixels.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from data_pipelines.media.photos import Pixels

Colour = tuple[int, int, int]
Corners = Float[np.ndarray, " 4"]
Points = Float[np.ndarray, "points 2"]

INK = (22, 25, 33)
SUBPIXEL_BITS = 4
SHORTEST_ARROW = 5.0
CHEST = np.array([0.5, 0.36])
"""Where in its subject's box an arrow sets out from."""
BEND = 0.14
"""An arrow curves to one side, so that the one that answers it takes another way."""


def route(subject: Corners, target: Corners, unit: float, other_side: bool) -> Points:
    """From box to box. Where that is too short to read, it begins and ends inside them."""
    start, end = subject[:2] + CHEST * (subject[2:] - subject[:2]), (target[:2] + target[2:]) / 2
    shortest = SHORTEST_ARROW * unit
    if (length := np.linalg.norm(end - start)) < shortest:
        away = (start - end) / length if length else np.array([0, -1])
        start = np.clip(end + away * shortest, subject[:2], subject[2:])
    sideways = (end - start)[::-1] * (1, -1) * (-BEND if other_side else BEND)
    along = np.linspace(0, 1, 65)[:, None]
    path = start + along * (end - start) + 2 * along * (1 - along) * sideways
    step = max(np.linalg.norm(end - start) / (len(path) - 1), 1e-6)
    fewest = min(int(shortest / step) + 1, len(path) - 1)
    last = max(int(_inside(path, target).argmax()), fewest)
    first = min(max(_inside(path, subject).sum() - 1, 0), last - fewest)
    return path[first : last + 1]


def box(canvas: Pixels, corners: Corners, colour: Colour, unit: float) -> None:
    x1, y1, x2, y2 = corners.round()
    outline = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)])
    _edged(canvas, [outline], colour, unit / 7)


def arrow(canvas: Pixels, path: Points, colour: Colour, unit: float, dashed: bool) -> None:
    distances = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]

    def between(start: float, end: float) -> Points:
        along = np.linspace(start, end, 24)
        return np.stack([np.interp(along, distances, axis) for axis in path.T], 1)

    neck = distances[-1] - 0.85 * unit
    base, tip = between(neck, distances[-1])[[0, -1]]
    wing = (tip - base)[::-1] * (0.48, -0.48)
    head = np.array([tip, base + wing, base - wing, tip])
    dashes = [between(at, min(at + 0.35 * unit, neck)) for at in np.arange(0, neck, 0.8 * unit)]
    dot = path[0] + 0.16 * unit * np.exp(1j * np.linspace(0, 7, 16)).view(float).reshape(-1, 2)
    _edged(canvas, [*(dashes if dashed else [between(0, neck)]), head, dot], colour, unit / 6)
    for shape in (head, dot):
        cv2.fillConvexPoly(canvas, _fixed(shape), colour, cv2.LINE_AA, SUBPIXEL_BITS)


def leader(canvas: Pixels, ends: Points, colour: Colour, unit: float) -> None:
    """Ties a tag that had to move away to what it names."""
    if np.linalg.norm(ends[1] - ends[0]) > unit:
        _edged(canvas, [ends], colour, unit / 12)


def _edged(canvas: Pixels, lines: Sequence[Points], colour: Colour, width: float) -> None:
    fixed, inner = [_fixed(line) for line in lines], max(1, round(width))
    for shade, thickness in ((INK, inner + 2 * max(1, inner // 4)), (colour, inner)):
        cv2.polylines(canvas, fixed, False, shade, thickness, cv2.LINE_AA, SUBPIXEL_BITS)


def _fixed(points: Points) -> np.ndarray:
    return np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)


def _inside(points: Points, corners: Corners) -> np.ndarray:
    return ((points >= corners[:2] - 1e-6) & (points <= corners[2:] + 1e-6)).all(1)
