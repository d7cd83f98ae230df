"""The differences between two sets of scores, and which of them are more than noise."""

from collections.abc import Mapping, Set
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.benchmark import ClassScore, Metric
from diabolo_jax.evaluation.scores import ByMetric, Scores
from diabolo_jax.evaluation.summary import box_scores
from diabolo_jax.evaluation.truth import Truth

CURE = "Name one split for both, with --config.data.eval_split or other data keys."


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
                if name in result and (ties := metric.tie_range):
                    result[name].setdefault("tie_range", {})[side] = ties
        if self.boxes:
            result["detection"] = {name: asdict(each) for name, each in self.boxes.items()}
        return result


def compare(a: Scores, b: Scores) -> Comparison:
    """B minus A in every score. Refuses scores of different photos, verbs or labels."""
    check_comparable(*(Split(each.taxonomy, each.benchmark.scenes) for each in (a, b)))
    shared = [name for name in a.metrics if name in b.metrics]
    metrics = {name: _differences(a.metrics[name], b.metrics[name]) for name in shared}
    return Comparison(metrics, a, b, _box_differences(a, b))


def _differences(a: Metric, b: Metric) -> Differences:
    shared = {key: each for key, each in a.subsets.items() if key in b.subsets}
    return Differences(
        Difference.between(a, b),
        {each.title: Difference.between(each, b.subsets[key]) for key, each in shared.items()},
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


def check_comparable(a: Split, b: Split) -> None:
    """The order of the photos and of the verbs plays no part."""
    if a.scenes is b.scenes and a.taxonomy == b.taxonomy:
        return
    _check_same("verbs and roles", _names(a.taxonomy), _names(b.taxonomy))
    _check_same("photos", {scene.id for scene in a.scenes}, {scene.id for scene in b.scenes})
    if _rules(a.taxonomy) != _rules(b.taxonomy):
        raise UserError(
            f"A ({a.taxonomy.name}) and B ({b.taxonomy.name}) are scored by other rules, or put "
            f"their verbs in other categories. {CURE}"
        )
    if photos := {str(photo) for photo, *_ in _ground_truth(a) ^ _ground_truth(b)}:
        raise UserError(
            f"A and B are not scored on the same labels: they differ in {len(photos):,} of the "
            f"photos, such as {min(photos)}. {CURE}"
        )


def _check_same(kind: str, a: Set[object], b: Set[object]) -> None:
    causes = [
        f"{len(extra):,} of {side}'s {len(whole):,} are not in the other, "
        f"such as {min(extra, key=str)!r}. "
        for side, extra, whole in (("A", a - b, a), ("B", b - a, b))
        if extra
    ]
    if causes:
        raise UserError(f"A and B are not scored on the same {kind}: {''.join(causes)}{CURE}")


def _names(taxonomy: Taxonomy) -> set[str]:
    return {*taxonomy.verb_indices, *(role.name for role in taxonomy.roles)}


def _rules(taxonomy: Taxonomy) -> tuple[object, ...]:
    return taxonomy.protocol, set(taxonomy.verbs), set(taxonomy.subjects), taxonomy.unseen


def _ground_truth(labels: Split) -> set[tuple[object, ...]]:
    """Each true subject, verb and triplet, under its photo's id."""
    if not labels.scenes:
        return set()
    truth, taxonomy = Truth.of(labels.scenes, labels.taxonomy), labels.taxonomy
    people, positives = truth.people, truth.positives
    subjects = [
        (labels.scenes[photo].id, box.tobytes(), labelled)
        for photo, box, labelled in zip(people.photos, people.boxes, people.labelled, strict=True)
    ]
    verbs = [(*subjects[who], taxonomy.verbs[verb].name) for who, verb in np.argwhere(people.does)]
    triplets = [
        (*subjects[who], taxonomy.roles[role].name, box.tobytes())
        for who, role, box in zip(
            positives.people, positives.roles, positives.target_boxes, strict=True
        )
    ]
    return {*subjects, *verbs, *triplets}
