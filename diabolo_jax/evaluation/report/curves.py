"""Curves as SVG paths on a square of side 100, which the page stretches to fit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from diabolo_jax.evaluation.ranking import Ranking

MOST_POINTS = 200


class Chart(NamedTuple):
    name: str
    path: str
    steps: tuple[int, int]
    low: float
    high: float
    last: float
    logarithmic: bool


def precision_recall(ranking: Ranking) -> str:
    """The precision envelope, down to the axis where recall ends. The area under it is the AP."""
    heights = (100 - 100 * ranking.envelope()[0]).round()
    if not len(heights):
        return "M0,100"
    drops = np.flatnonzero(np.diff(heights, append=np.inf))
    stairs = (f"V{heights[hit]:.0f}H{100 * (hit + 1) / ranking.positives:.1f}" for hit in drops)
    return f"M0,{heights[0]:.0f}{''.join(stairs)}V100"


def training_charts(metrics: Sequence[Mapping[str, float]]) -> list[Chart]:
    """The loss, each of its parts, and the learning rate, against the step."""
    keys = dict.fromkeys(key for line in metrics for key in line)
    names = ["loss", *(key for key in keys if key.startswith("loss/")), "learning_rate"]
    charts = []
    for name in names:
        points = np.array([(line["step"], line[name]) for line in metrics if name in line], float)
        if len(points) and len(points := points[np.isfinite(points[:, 1])]):
            title = name.removeprefix("loss/").replace("_", " ")
            charts.append(_chart(title, points, may_be_logarithmic=name.startswith("loss")))
    return charts


def _chart(name: str, points: Float[np.ndarray, "steps 2"], may_be_logarithmic: bool) -> Chart:
    bins = np.array_split(points, min(len(points), MOST_POINTS))
    steps, values = np.array([each.mean(axis=0) for each in bins]).T
    low, high = values.min(), values.max()
    logarithmic = bool(may_be_logarithmic and low > 0 and high > 20 * low)
    first_step, last_step = points[[0, -1], 0]
    heights = np.log(values) if logarithmic else values
    xs = 100 * (steps - first_step) / max(last_step - first_step, 1)
    ys = 100 * (heights.max() - heights) / (np.ptp(heights) or 1)
    line = "L".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    # The closing "h0" makes a lone point show as a dot.
    path, span = f"M{line}h0", (int(first_step), int(last_step))
    return Chart(name, path, span, low, high, values[-1], logarithmic)
