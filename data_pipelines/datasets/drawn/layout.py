"""Where a scene's figures and toys lie: all apart, or with the figures in a huddle."""

import random
from collections.abc import Callable
from functools import partial

from PIL import Image

Box = tuple[int, int, int, int]

SIZE = 128
TRIES = 200
FIGURE_COVER, TOY_COVER = 0.7, 0.3
"""The most of the smaller of two boxes that they may share, in a scene with a huddle."""


def lay_out(looks: list[Image.Image], huddled: int, rng: random.Random) -> list[Box] | None:
    """The first `huddled` stand close; with 0, no boxes touch. None if the room runs out."""
    boxes: list[Box] = []
    for index, look in enumerate(looks):
        fits: Callable[[Box, Box], bool]
        if 0 < index < huddled:
            tries = (_near(look, rng.choice(boxes), rng) for _ in range(TRIES))
            fits = partial(_share_at_most, FIGURE_COVER)
        else:
            tries = (_anywhere(look, rng) for _ in range(TRIES))
            fits = partial(_share_at_most, TOY_COVER) if huddled else _apart
        free = next((box for box in tries if all(fits(box, other) for other in boxes)), None)
        if free is None:
            return None
        boxes.append(free)
    return boxes


def _anywhere(look: Image.Image, rng: random.Random) -> Box:
    left, top = rng.randrange(1, SIZE - look.width), rng.randrange(1, SIZE - look.height)
    return left, top, left + look.width, top + look.height


def _near(look: Image.Image, other: Box, rng: random.Random) -> Box:
    left, top = (
        min(max(round(rng.gauss((start + end - side) / 2, side / 2)), 1), SIZE - side - 1)
        for start, end, side in zip(other[:2], other[2:], look.size, strict=True)
    )
    return left, top, left + look.width, top + look.height


def _apart(a: Box, b: Box) -> bool:
    return a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]


def _share_at_most(share: float, a: Box, b: Box) -> bool:
    shared = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return _area(shared) <= share * min(_area(a), _area(b))


def _area(box: Box) -> int:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
