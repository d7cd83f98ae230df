"""Finds each tag a place near what it names, where it covers no other tag."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from data_pipelines.media.photos import Size
from diabolo_jax.visualization.drawing.strokes import Corners, Points

CELLS_A_UNIT = 3
REACH = 6
"""How far a tag looks at first, in units. Only one that finds no place there looks everywhere."""
SMALL_BOX = 40
"""In square units. Covering all of a box of that area costs as much as straying `REACH` away."""
ARROW_END_COST, ARROW_COST = 2.5, 0.25
"""For each square unit covered."""
JUMP_COST = 4
"""The most that it costs a tag to leave the place that it had in the frame before."""


class Spot(NamedTuple):
    corner: tuple[int, int]
    leader: Points
    """From what is named to the nearest point of its tag."""


class Room:
    """The picture as a coarse grid: which cells are taken, and what covering each would cost."""

    def __init__(self, size: Size, unit: int, earlier: Mapping[Hashable, Points] = {}) -> None:
        self._earlier = earlier
        self.offsets: dict[Hashable, Points] = {}
        """From each tag's best place to the one that it got, by its key."""
        self.size, self.unit, self.cell = size, unit, unit / CELLS_A_UNIT
        shape = math.ceil(size[1] / self.cell) + 1, math.ceil(size[0] / self.cell) + 1
        self.taken, self.costs = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)

    def spare_box(self, box: Corners) -> None:
        """The smaller a box, the more of it a tag would hide."""
        area = np.prod(box[2:] - box[:2]) / self.unit**2
        self.costs[self._cells(box)] += REACH / np.clip(area, 2, SMALL_BOX) / CELLS_A_UNIT**2

    def spare_arrow(self, path: Points) -> None:
        for point, reach in ((path[0], 0.4), (path[-1], 0.9)):
            around = np.r_[point - reach * self.unit, point + reach * self.unit]
            self.costs[self._cells(around)] += ARROW_END_COST / CELLS_A_UNIT**2
        self.costs += self._under(path, 1) * ARROW_COST / CELLS_A_UNIT

    def reserve(self, boxes: Iterable[Corners], lines: Iterable[Points]) -> None:
        """No later tag will touch these."""
        for box in boxes:
            self.taken[self._cells(box + np.array([-1, -1, 1, 1]) * self.unit / 5)] = 1
        for line in lines:
            self.taken |= self._under(line, CELLS_A_UNIT)

    def on_arrow(self, size: Size, path: Points, key: Hashable = None) -> Spot | None:
        middle = path[len(path) // 2]
        corner = self._take(size, middle - np.divide(size, 2), True, key)
        return corner and self._spot(corner, size, path[len(path) // 4 : -(len(path) // 4) or None])

    def on_box(
        self, size: Size, box: Corners, may_stray: bool, key: Hashable = None
    ) -> Spot | None:
        """At best on top of its left corner, or just inside that at the picture's upper edge."""
        top = box[1] - size[1] if box[1] >= size[1] else box[1]
        corner = self._take(size, np.array([box[0] - self.unit / 10, top]), may_stray, key)
        outline = box[[[0, 1], [2, 1], [2, 3], [0, 3], [0, 1]]]
        return corner and self._spot(corner, size, np.linspace(outline[:-1], outline[1:], 32))

    def _take(
        self, size: Size, wish: np.ndarray, may_stray: bool, key: Hashable
    ) -> tuple[int, int] | None:
        """The cheapest free corner among those a whole number of cells from the wish."""
        furthest = np.subtract(self.size, size).clip(0)
        wish = wish.clip(0, furthest)
        for reach in (REACH * self.unit, max(self.size)) if may_stray else (1.5 * self.unit,):
            steps = np.arange(-(reach // self.cell), reach // self.cell + 1) * self.cell
            xs, ys = (
                at + steps[(at + steps >= 0) & (at + steps <= end)]
                for at, end in zip(wish, furthest, strict=True)
            )
            costs = np.hypot(xs - wish[0], ys[:, None] - wish[1]) / self.unit
            if key in self._earlier:
                x, y = wish + self._earlier[key]
                costs += np.minimum(np.hypot(xs - x, ys[:, None] - y) / self.cell, JUMP_COST)
            costs += self._covered(self.costs, xs, ys, size)
            costs[self._covered(self.taken, xs, ys, size) > 0] = np.inf
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            if np.isfinite(costs[row, column]):
                corner = np.array([xs[column], ys[row]])
                self.taken[self._cells(np.r_[corner, corner + size])] = 1
                self.offsets[key] = corner - wish
                return int(corner[0]), int(corner[1])
        return None

    def _covered(self, grid: np.ndarray, xs: np.ndarray, ys: np.ndarray, size: Size) -> np.ndarray:
        """The sum of the cells under a tag, for each place of its corner."""
        sums = cv2.integral(grid)
        left, right = self._span(xs, xs + size[0], grid.shape[1])
        top, bottom = self._span(ys, ys + size[1], grid.shape[0])
        bands = sums[bottom] - sums[top]
        return bands[:, right] - bands[:, left]

    def _under(self, line: Points, width: int) -> np.ndarray:
        cells = np.zeros_like(self.taken)
        return cv2.polylines(cells, [(line / self.cell).astype(np.int32)], False, (1,), width)

    def _cells(self, box: Corners) -> tuple[slice, slice]:
        starts, ends = self._span(box[:2], box[2:], max(self.taken.shape))
        return slice(starts[1], ends[1]), slice(starts[0], ends[0])

    def _span(self, start: np.ndarray, end: np.ndarray, cells: int) -> np.ndarray:
        return np.array([start // self.cell, end // self.cell + 1], int).clip(0, cells)

    def _spot(self, corner: tuple[int, int], size: Size, named: np.ndarray) -> Spot:
        points = named.reshape(-1, 2)
        # The leader ends under the tag, clear of its rounded corners.
        inset = self.unit / 3
        on_tag = points.clip(np.add(corner, inset), np.add(corner, size) - inset)
        nearest = np.linalg.norm(points - on_tag, axis=1).argmin()
        return Spot(corner, np.array([points[nearest], on_tag[nearest]]))
