"""Agent AP, role AP in both scenarios, and box mAP, all as percentages."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Taxonomy, Verb
from diabolo_jax.evaluation.detection import DetectionScores, score_detections
from diabolo_jax.evaluation.matching import Matching
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.ranking import Ranking, mean_of_known
from diabolo_jax.evaluation.targets import ap_by_target


@dataclass(frozen=True)
class ClassScore:
    """The score of one verb or one role."""

    verb: Verb
    ap: float | None
    """None for a class that has no positives and is left out of the means."""
    ranking: Ranking


@dataclass(frozen=True)
class Metric:
    """One kind of AP, for every class. A mean over no classes is None."""

    per_class: Mapping[str, ClassScore]

    @property
    def mean(self) -> float | None:
        return _mean(self.per_class.values())

    def mean_without(self, verbs: Sequence[str]) -> float | None:
        return _mean(each for each in self.per_class.values() if each.verb.name not in verbs)

    def category_mean(self, category: str) -> float | None:
        return _mean(
            each for each in self.per_class.values() if each.verb.category.name == category
        )


@dataclass(frozen=True)
class Scores:
    taxonomy: Taxonomy
    photos: int
    photos_with_rows: int
    foreign_rows: int
    """Rows for photos outside the split, which are left out."""
    agent: Metric
    role1: Metric
    role2: Metric
    by_target: Mapping[str, float]
    """Scenario 1 role AP on "person" and on "object" targets. Empty unless the truth has both."""
    detection: DetectionScores | None

    @property
    def categories(self) -> list[str]:
        """The verb categories, where there are several to compare."""
        names = list(dict.fromkeys(verb.category.name for verb in self.taxonomy.verbs))
        return names if len(names) > 1 else []

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {
            "photos": self.photos,
            "agent": self._metric_json(self.agent),
            "role1": self._metric_json(self.role1),
            "role2": self._metric_json(self.role2),
        }
        if self.by_target:
            result["role1"]["by_target"] = dict(self.by_target)
        if self.detection:
            result["detection"] = asdict(self.detection)
        return result

    def _metric_json(self, metric: Metric) -> dict[str, Any]:
        result: dict[str, Any] = {"mean": metric.mean}
        if left_out := self.taxonomy.protocol.often_left_out:
            result["mean_without"] = {
                "verbs": list(left_out),
                "mean": metric.mean_without(left_out),
            }
        if self.categories:
            result["by_category"] = {name: metric.category_mean(name) for name in self.categories}
        result["per_class"] = {
            name: {"ap": each.ap, "positives": each.ranking.positives}
            for name, each in metric.per_class.items()
        }
        return result


def score(
    predictions: Predictions,
    scenes: Sequence[Scene],
    taxonomy: Taxonomy,
    detections: DetectedBoxes | None = None,
) -> Scores:
    """Scores predictions on every one of `scenes`, by the rules of the taxonomy's protocol."""
    if not scenes:
        raise UserError("The split has no labelled photos to score. Choose one that has some.")
    matching = Matching(predictions, scenes, taxonomy)
    agent = {
        verb.name: _class_score(verb, matching.agent_ranking(index), taxonomy)
        for index, verb in enumerate(taxonomy.verbs)
    }
    role1, role2 = _role_metrics(matching)
    foreign = matching.row_photos == NONE
    return Scores(
        taxonomy=taxonomy,
        photos=len(scenes),
        photos_with_rows=len(np.unique(matching.row_photos[~foreign])),
        foreign_rows=int(foreign.sum()),
        agent=Metric(agent),
        role1=role1,
        role2=role2,
        by_target=_means_by_target(matching, role1),
        detection=score_detections(detections, scenes, taxonomy) if detections else None,
    )


def _role_metrics(matching: Matching) -> tuple[Metric, Metric]:
    taxonomy = matching.taxonomy
    first: dict[str, ClassScore] = {}
    second: dict[str, ClassScore] = {}
    for index, role in enumerate(taxonomy.roles):
        triplets = matching.role_triplets(index)
        verdicts = matching.judge(triplets)
        positives = matching.truth.positives.roles == index
        for per_class, claims in ((first, verdicts.scenario1), (second, verdicts.scenario2)):
            ranking = matching.role_ranking(triplets, claims, positives)
            per_class[role.name] = _class_score(taxonomy.verbs[role.verb], ranking, taxonomy)
    return Metric(first), Metric(second)


def _means_by_target(matching: Matching, role1: Metric) -> dict[str, float]:
    aps = defaultdict(list)
    for role, each in enumerate(role1.per_class.values()):
        for kind, ap in ap_by_target(matching, role, each.ranking):
            aps[kind].append(ap)
    return {kind: fmean(aps[kind]) for kind in ("person", "object")} if len(aps) == 2 else {}


def _class_score(verb: Verb, ranking: Ranking, taxonomy: Taxonomy) -> ClassScore:
    counts = ranking.positives or taxonomy.protocol.count_absent_classes
    return ClassScore(verb, ranking.ap if counts else None, ranking)


def _mean(classes: Iterable[ClassScore]) -> float | None:
    return mean_of_known(each.ap for each in classes)
