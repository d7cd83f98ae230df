"""Finds the cuts in a video: much of the picture changes at once, and more than it has lately."""

from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

SIDE, OVERSAMPLING = 40, 3
"""Frames are compared as thumbnails of that many cells each way."""
LEVELS, CONTRAST = 16, 0.5
"""A cell has changed if it is that many levels from every cell near its place in the other frame,
or in a dim picture that share of the deviation."""
LEAST, SURE, RATIO = 0.15, 0.6, 3
"""A cut changes `SURE` of the cells, or else `LEAST` and `RATIO` times as many as is usual."""
BLANK = 6
"""A frame whose cells deviate by less, as in a flash or a fade, is passed over."""


class Shots:
    """Counts the cuts. Give it every frame, also those that the model will not see."""

    def __init__(self) -> None:
        self._scaler, self._cuts, self._usual = VideoReformatter(), 0, SURE / RATIO
        self._last: np.ndarray | None = None

    def number(self, frame: av.VideoFrame | np.ndarray) -> int:
        """Of the shot that this frame is in, from 0."""
        side = SIDE * OVERSAMPLING
        if isinstance(frame, np.ndarray):
            sampled = cv2.resize(frame, (side, side), interpolation=cv2.INTER_NEAREST)
        else:
            options: dict[str, Any] = {"interpolation": "POINT", "threads": 1}
            sampled = self._scaler.reformat(frame, side, side, "rgb24", **options).to_ndarray()
        cells = cv2.resize(sampled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        if _deviation(cells) < BLANK:
            return self._cuts
        last, self._last = self._last, cells
        if last is not None:
            limit, change = min(SURE, max(LEAST, RATIO * self._usual)), _change(last, cells)
            if change > limit:
                change = min(change, _change(last, _lit_like(last, cells)))
            if change > limit:
                self._cuts += 1
            else:
                self._usual = (self._usual + change) / 2
        return self._cuts


def _change(first: np.ndarray, second: np.ndarray) -> float:
    """The share of cells that a small motion does not explain, in either direction."""
    near, excess = np.ones((3, 3), np.uint8), []
    for a, b in ((first, second), (second, first)):
        excess += [cv2.subtract(a, cv2.dilate(b, near)), cv2.subtract(cv2.erode(b, near), a)]
    levels = min(LEVELS, CONTRAST * max(_deviation(first), _deviation(second)))
    unchanged = cv2.inRange(np.max(excess, 0), np.zeros(3), np.full(3, float(levels)))
    return 1 - np.count_nonzero(unchanged) / unchanged.size


def _deviation(cells: np.ndarray) -> float:
    return cv2.meanStdDev(cells)[1].max()


def _lit_like(model: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """With the model's exposure and white balance, so that a change of light is no cut."""
    (mean, deviation), (wanted, spread) = (np.squeeze(cv2.meanStdDev(x)) for x in (cells, model))
    return ((cells - mean) * spread / (deviation + 1e-6) + wanted).clip(0, 255).astype(np.uint8)
