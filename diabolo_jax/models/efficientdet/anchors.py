"""The anchor grid, and the anchors that suit a box best."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from diabolo_jax.ops.boxes import MATCH_IOU, centres, iou
from diabolo_jax.ops.top_k import top_k

STRIDES = np.array([8, 16, 32, 64, 128])
ASPECTS = ((1.0, 1.0), (1.4, 0.7), (0.7, 1.4))
SHAPES = np.array([np.multiply(aspect, 2 ** (step / 3)) for step in range(3) for aspect in ASPECTS])
ANCHORS_PER_CELL = len(SHAPES)

NEIGHBOURS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
TIE_BREAK = 1e-4
"""Overlaps closer than this share count as tied, and the nearer centre wins."""


class BestAnchors(NamedTuple):
    """A fixed number of anchors for each box, best first. The first is always valid."""

    indices: Int[Array, "boxes best"]
    valid: Bool[Array, "boxes best"]

    @property
    def weights(self) -> Float[Array, "boxes best"]:
        """Shares that sum to 1, so that a small instance counts as much as a large one."""
        return self.valid / self.valid.sum(-1, keepdims=True)


@dataclass(frozen=True)
class Anchors:
    """Ordered by level, row, column and shape. The largest stride must divide the image."""

    height: int
    width: int
    scale: float

    @cached_property
    def _grids(self) -> Int[np.ndarray, "levels 2"]:
        return np.array([self.width, self.height]) // STRIDES[:, None]

    @cached_property
    def boxes(self) -> Float[np.ndarray, "anchors 4"]:
        levels = []
        for stride, (columns, rows) in zip(STRIDES, self._grids, strict=True):
            cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)
            centre, half = (
                (cells.reshape(-1, 1, 2) + 0.5) * stride,
                SHAPES * self.scale * stride / 2,
            )
            levels.append(np.concatenate([centre - half, centre + half], -1).reshape(-1, 4))
        return np.concatenate(levels, dtype=np.float32)

    def best(self, boxes: Float[Array, "boxes 4"], count: int) -> BestAnchors:
        """The anchors that overlap each box most."""
        return jax.vmap(lambda box: self._best(box, count))(boxes)

    def _best(self, box: Float[Array, "4"], count: int) -> BestAnchors:
        # Overlap only falls with distance, so the cells around the centre hold each level's best.
        grids, strides = self._grids[:, None], STRIDES[:, None, None]
        position = centres(box) / strides
        cells = jnp.clip(position.astype(jnp.int32), 0, grids - 1) + NEIGHBOURS
        inside = ((cells >= 0) & (cells < grids)).all(-1)
        first_cells = np.cumsum([0, *self._grids.prod(1)[:-1]])[:, None]
        flat = jnp.where(inside, first_cells + cells[..., 1] * grids[..., 0] + cells[..., 0], 0)
        indices = flat[..., None] * ANCHORS_PER_CELL + np.arange(ANCHORS_PER_CELL)

        overlaps = jnp.where(inside[..., None], iou(box, jnp.asarray(self.boxes)[indices]), -1)
        distances = jnp.linalg.norm(cells + 0.5 - position, axis=-1, keepdims=True)
        _, order = top_k((overlaps * (1 - TIE_BREAK * distances)).ravel(), count)
        valid = (overlaps.ravel()[order] >= MATCH_IOU) | (np.arange(count) == 0)
        return BestAnchors(indices.ravel()[order], valid)
