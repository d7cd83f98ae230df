"""A benchmark's metrics and box mAP, all as percentages."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from data_pipelines.errors import UserError
from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.benchmark import Benchmark, Metric
from diabolo_jax.evaluation.detection import DetectionScores, score_detections
from diabolo_jax.evaluation.hico import HicoBenchmark
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.roles import RoleBenchmark

T = TypeVar("T")

BENCHMARKS: dict[str, type[RoleBenchmark]] = {"hico": HicoBenchmark}
"""By dataset. Any other is scored by agent and role AP."""


@dataclass(frozen=True)
class ByMetric(Generic[T]):
    """Something for each of a benchmark's metrics. Each is an attribute too, as in `.role1`."""

    metrics: Mapping[str, T]

    def __getattr__(self, name: str) -> T:
        if name not in vars(self).get("metrics", ()):  # A copy is asked before it has any.
            raise AttributeError(name)
        return self.metrics[name]


@dataclass(frozen=True)
class Scores(ByMetric[Metric]):
    benchmark: Benchmark
    detection: DetectionScores | None

    @property
    def taxonomy(self) -> Taxonomy:
        return self.benchmark.taxonomy

    @property
    def photos(self) -> int:
        return len(self.benchmark.scenes)

    @property
    def first(self) -> Metric:
        """The metric whose positives are the verbs' cases."""
        return next(iter(self.metrics.values()))

    @property
    def notes(self) -> list[str]:
        return [*self.benchmark.notes(self.metrics), *self.benchmark.predictions.notes]

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"photos": self.photos}
        result |= self.benchmark.to_json(self.metrics)
        if self.detection:
            result["detection"] = asdict(self.detection)
        if notes := self.notes:
            result["notes"] = notes
        return result


def benchmark_of(taxonomy: Taxonomy) -> type[RoleBenchmark]:
    return BENCHMARKS.get(taxonomy.name.partition("-")[0], RoleBenchmark)


def score(
    predictions: Predictions,
    scenes: Sequence[Scene],
    taxonomy: Taxonomy,
    detections: DetectedBoxes | None = None,
    benchmark: type[Benchmark] | None = None,
) -> Scores:
    """Scores predictions on every one of `scenes`, by default by the taxonomy's benchmark."""
    if not scenes:
        raise UserError("The split has no labelled photos to score. Choose one that has some.")
    matched = (benchmark or benchmark_of(taxonomy))(predictions, scenes, taxonomy)
    if taxonomy.protocol.boxed_by_pair:  # A right box on a bystander would count as wrong.
        detections = None
    detection = score_detections(detections, scenes, taxonomy) if detections else None
    return Scores(matched.metrics(), matched, detection)
