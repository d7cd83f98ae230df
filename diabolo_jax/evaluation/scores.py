"""Agent AP, role AP in both scenarios, and box mAP, all as percentages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Taxonomy, Verb
from diabolo_jax.evaluation.bootstrap import Estimate, Resamples
from diabolo_jax.evaluation.detection import DetectionScores, score_detections
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.ranking import Ranking, mean_of_known
from diabolo_jax.evaluation.roles import RoleBenchmark
from diabolo_jax.evaluation.targets import split_by_target


@dataclass(frozen=True)
class ClassScore:
    """The score of one verb or one role."""

    verb: Verb
    ranking: Ranking
    resamples: Resamples
    zero_if_absent: bool
    """Whether it counts as 0 where it has no positives, be that the split or a resample."""

    @cached_property
    def ap(self) -> float | None:
        """None for a class that has no positives and is left out of the means."""
        return self.ranking.ap if self.ranking.positives or self.zero_if_absent else None

    @cached_property
    def estimate(self) -> Estimate:
        aps = self.ranking.weighted_aps(self.resamples.weights)
        photos = len(np.unique(self.ranking.positive_photos))
        return Estimate(self.ap, np.nan_to_num(aps) if self.zero_if_absent else aps, photos)

    def to_json(self) -> dict[str, Any]:
        interval = self.estimate.interval()
        return {"ap": self.ap, "interval": interval, "positives": self.ranking.positives}


@dataclass(frozen=True)
class Metric:
    """One kind of AP, for some classes. A mean over no classes is None."""

    per_class: Mapping[str, ClassScore]

    @property
    def mean(self) -> float | None:
        return mean_of_known(each.ap for each in self.per_class.values())

    @cached_property
    def estimate(self) -> Estimate:
        """The mean with its interval. Nothing is resampled until one is asked for."""
        return Estimate.mean_of([each.estimate for each in self.per_class.values()])

    @property
    def tie_range(self) -> tuple[float, float] | None:
        """Bounds on the mean under any order of tied scores, if they differ."""
        counted = [each for each in self.per_class.values() if each.ap is not None]
        low, high = self.mean, mean_of_known(each.ranking.highest_ap for each in counted)
        return (low, high) if low is not None and high is not None and high > low else None

    def without(self, verbs: Sequence[str]) -> "Metric":
        return self._where(lambda verb: verb.name not in verbs)

    def in_category(self, category: str) -> "Metric":
        return self._where(lambda verb: verb.category.name == category)

    def mean_json(self) -> dict[str, Any]:
        return {"mean": self.mean, "interval": self.estimate.interval()}

    def _where(self, wanted: Callable[[Verb], bool]) -> "Metric":
        return Metric({name: each for name, each in self.per_class.items() if wanted(each.verb)})


@dataclass(frozen=True)
class Scores:
    benchmark: RoleBenchmark
    agent: Metric
    role1: Metric
    role2: Metric
    by_target: Mapping[str, Metric]
    """Scenario 1 role AP on "person" and on "object" targets. Empty unless the truth has both."""
    detection: DetectionScores | None

    @property
    def taxonomy(self) -> Taxonomy:
        return self.benchmark.taxonomy

    @property
    def photos(self) -> int:
        return len(self.benchmark.scenes)

    @property
    def metrics(self) -> dict[str, Metric]:
        return {"agent": self.agent, "role1": self.role1, "role2": self.role2}

    @property
    def categories(self) -> list[str]:
        """The verb categories, where there are several to compare."""
        names = list(dict.fromkeys(verb.category.name for verb in self.taxonomy.verbs))
        return names if len(names) > 1 else []

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"photos": self.photos}
        result |= {name: self._metric_json(metric) for name, metric in self.metrics.items()}
        if self.by_target:
            kinds = self.by_target.items()
            result["role1"]["by_target"] = {kind: metric.mean_json() for kind, metric in kinds}
        if self.detection:
            result["detection"] = asdict(self.detection)
        if notes := self.benchmark.predictions.notes:
            result["notes"] = list(notes)
        return result

    def _metric_json(self, metric: Metric) -> dict[str, Any]:
        result = metric.mean_json()
        if ties := metric.tie_range:
            result["tie_range"] = ties
        if verbs := self.taxonomy.protocol.often_left_out:
            result["mean_without"] = {"verbs": list(verbs)} | metric.without(verbs).mean_json()
        if names := self.categories:
            result["by_category"] = {name: metric.in_category(name).mean_json() for name in names}
        result["per_class"] = {name: each.to_json() for name, each in metric.per_class.items()}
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
    benchmark = RoleBenchmark(predictions, scenes, taxonomy)
    resamples = Resamples([scene.id for scene in scenes])
    zero_if_absent = taxonomy.protocol.count_absent_classes
    agent = {
        verb.name: ClassScore(verb, benchmark.agent_ranking(index), resamples, zero_if_absent)
        for index, verb in enumerate(taxonomy.verbs)
    }
    role1, role2 = _role_metrics(benchmark, resamples)
    return Scores(
        benchmark=benchmark,
        agent=Metric(agent),
        role1=role1,
        role2=role2,
        by_target=_metrics_by_target(benchmark, role1),
        detection=score_detections(detections, scenes, taxonomy) if detections else None,
    )


def _role_metrics(benchmark: RoleBenchmark, resamples: Resamples) -> tuple[Metric, Metric]:
    taxonomy = benchmark.taxonomy
    zero_if_absent = taxonomy.protocol.count_absent_classes
    first: dict[str, ClassScore] = {}
    second: dict[str, ClassScore] = {}
    for index, role in enumerate(taxonomy.roles):
        verb, triplets = taxonomy.verbs[role.verb], benchmark.role_triplets(index)
        matched = benchmark.match(triplets)
        positives = benchmark.truth.positives.roles == index
        for per_class, claims in ((first, matched.scenario1), (second, matched.scenario2)):
            ranking = benchmark.role_ranking(triplets, claims, positives)
            per_class[role.name] = ClassScore(verb, ranking, resamples, zero_if_absent)
    return Metric(first), Metric(second)


def _metrics_by_target(benchmark: RoleBenchmark, role1: Metric) -> dict[str, Metric]:
    kinds: dict[str, dict[str, ClassScore]] = {"person": {}, "object": {}}
    for role, (name, each) in enumerate(role1.per_class.items()):
        for kind, ranking in split_by_target(benchmark, role, each.ranking):
            kinds[kind][name] = replace(each, ranking=ranking, zero_if_absent=False)
    return {kind: Metric(roles) for kind, roles in kinds.items()} if all(kinds.values()) else {}
