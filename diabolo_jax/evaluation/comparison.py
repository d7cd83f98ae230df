"""The differences between two sets of scores, and which of them are more than noise."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from diabolo_jax.evaluation.benchmark import ClassScore, Metric
from diabolo_jax.evaluation.comparable import LabelledSplit, check_comparable
from diabolo_jax.evaluation.scores import ByMetric, Scores
from diabolo_jax.evaluation.summary import box_scores


class Verdict(StrEnum):
    A_BETTER = "A is better"
    B_BETTER = "B is better"
    NOISE = "within noise"
    UNKNOWN = "no interval"


@dataclass(frozen=True)
class Difference:
    """B minus A, in points. None stands for no positives, or too few for an interval."""

    a: float | None
    b: float | None
    difference: float | None
    margin: float | None
    interval: tuple[float, float] | None
    verdict: Verdict

    @classmethod
    def between(cls, first: Metric | ClassScore, second: Metric | ClassScore) -> "Difference":
        # Both saw the same resamples, so what is due to the photos alone cancels.
        a, b = first.estimate, second.estimate
        paired = b - a
        interval = paired.interval(lowest=-100.0)
        return cls(a.value, b.value, paired.value, paired.margin, interval, _verdict(interval))

    @property
    def beyond_noise(self) -> bool:
        return self.verdict in (Verdict.A_BETTER, Verdict.B_BETTER)


@dataclass(frozen=True)
class Differences:
    """Those in one kind of AP."""

    mean: Difference
    other_means: Mapping[str, Difference]
    """Over some of the classes, such as a category's."""
    per_class: Mapping[str, Difference]


@dataclass(frozen=True)
class Comparison(ByMetric[Differences]):
    a: Scores
    b: Scores
    boxes: Mapping[str, Difference]
    """Without intervals. Empty unless both have box scores, over the same classes."""

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"photos": self.a.photos}
        result |= {name: asdict(differences) for name, differences in self.metrics.items()}
        for side, scores in (("a", self.a), ("b", self.b)):
            for name, metric in scores.metrics.items():
                if ties := metric.tie_range:
                    result[name].setdefault("tie_range", {})[side] = ties
        if self.boxes:
            result["detection"] = {name: asdict(each) for name, each in self.boxes.items()}
        return result


def compare(a: Scores, b: Scores) -> Comparison:
    """B minus A in every score. Refuses scores of different photos, verbs or labels."""
    check_comparable(*(LabelledSplit(each.benchmark.scenes, each.taxonomy) for each in (a, b)))
    metrics = {name: _differences(metric, b.metrics[name]) for name, metric in a.metrics.items()}
    return Comparison(metrics, a, b, _box_differences(a, b))


def _differences(a: Metric, b: Metric) -> Differences:
    return Differences(
        Difference.between(a, b),
        {each.title: Difference.between(each, b.subsets[key]) for key, each in a.subsets.items()},
        {each.name: Difference.between(each, b.per_class[each.name]) for each in a.classes},
    )


def _box_differences(a: Scores, b: Scores) -> dict[str, Difference]:
    if set(a.taxonomy.classes) != set(b.taxonomy.classes):
        return {}
    theirs = box_scores(b)
    return {
        name: Difference(first, second, second - first, None, None, Verdict.UNKNOWN)
        for name, first in box_scores(a).items()
        if first is not None and (second := theirs.get(name)) is not None
    }


def _verdict(interval: tuple[float, float] | None) -> Verdict:
    if interval is None:
        return Verdict.UNKNOWN
    low, high = interval
    return Verdict.B_BETTER if low > 0 else Verdict.A_BETTER if high < 0 else Verdict.NOISE
