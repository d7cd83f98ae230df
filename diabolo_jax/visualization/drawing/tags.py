"""Words on a rounded plate: a name on its colour, and verbs in that colour on dark."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from diabolo_jax.visualization.drawing.strokes import INK, Colour

FONT = Path(__file__).parent / "font/DejaVuSansCondensed-Bold.ttf"
"""Pillow's own font has no accents."""
LONGEST_TEXT = 40
SMOOTHING = 4
"""Pillow's shapes have hard edges, so the plate's outline is drawn this much larger and shrunk."""


class Line(NamedTuple):
    text: str
    score: float | None = None


def render(name: Line | None, verbs: Sequence[Line], colour: Colour, unit: int) -> Image.Image:
    """An RGBA tag whose verbs are `unit` pixels high."""
    small, pad = round(0.82 * unit), round(0.38 * unit)
    rows = [(name, _font(small), INK)] if name else []
    rows += [(verb, _font(unit), colour) for verb in verbs]
    texts = [_shortened(line.text) for line, _, _ in rows]
    score_font = _font(small)
    score_width = pad + score_font.getlength("0.00")
    width = 2 * pad + max(
        round(font.getlength(text) + score_width * (line.score is not None))
        for text, (line, font, _) in zip(texts, rows, strict=True)
    )
    heights = [round(1.42 * font.size) for _, font, _ in rows]

    tag = Image.new("RGB", (width, sum(heights)), INK)
    pen, top = ImageDraw.Draw(tag), 0
    for text, (line, font, shade), height in zip(texts, rows, heights, strict=True):
        if shade == INK:
            pen.rectangle((0, top, width, top + height - 1), colour)
        baseline = top + round(1.05 * font.size)
        pen.text((pad, baseline), text, shade, font, anchor="ls")
        if line.score is not None:
            pen.text((width - pad, baseline), f"{line.score:.2f}", shade, score_font, anchor="rs")
        top += height
    tag.putalpha(_plate(tag.size, 0.3 * unit))
    return tag


def _shortened(text: str) -> str:
    """On one line, with each accent joined to its letter."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"


@lru_cache(maxsize=256)
def _plate(size: tuple[int, int], radius: float) -> Image.Image:
    mask = Image.new("L", (size[0] * SMOOTHING, size[1] * SMOOTHING))
    corners = 0, 0, mask.width - 1, mask.height - 1
    ImageDraw.Draw(mask).rounded_rectangle(corners, radius * SMOOTHING, 255)
    return mask.reduce(SMOOTHING)


@lru_cache(maxsize=64)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT, size)
