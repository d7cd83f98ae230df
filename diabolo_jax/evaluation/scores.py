"""A benchmark's metrics and box mAP, all as percentages."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

from data_pipelines.errors import UserError
from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.benchmark import Benchmark, Metric
from diabolo_jax.evaluation.detection import DetectionScores, score_detections
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.roles import RoleBenchmark

T = TypeVar("T")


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

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"photos": self.photos}
        result |= {name: metric.to_json() for name, metric in self.metrics.items()}
        if self.detection:
            result["detection"] = asdict(self.detection)
        if notes := self.benchmark.predictions.notes:
            result["notes"] = list(notes)
        return result


def score(
    predictions: Predictions,
    scenes: Sequence[Scene],
    taxonomy: Taxonomy,
    detections: DetectedBoxes | None = None,
    benchmark: type[Benchmark] = RoleBenchmark,
) -> Scores:
    """Scores predictions on every one of `scenes`, by the rules of the taxonomy's protocol."""
    if not scenes:
        raise UserError("The split has no labelled photos to score. Choose one that has some.")
    matched = benchmark(predictions, scenes, taxonomy)
    detection = score_detections(detections, scenes, taxonomy) if detections else None
    return Scores(matched.metrics(), matched, detection)
