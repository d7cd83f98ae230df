"""What a benchmark decides: how predictions match the truth, and which APs come of that.

Intervals, ties, comparisons, the tables and the JSON follow from its metrics.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from data_pipelines.datasets.source import Split
from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Taxonomy, Verb
from diabolo_jax.evaluation.bootstrap import Estimate, Resamples
from diabolo_jax.evaluation.predictions import Predictions
from diabolo_jax.evaluation.ranking import Ranking, mean_of_known
from diabolo_jax.evaluation.truth import Truth, find_photos


@dataclass(frozen=True)
class ClassScore:
    """The AP of one verb, or of one of its roles."""

    verb: Verb
    role: str
    """Empty for the verb as a whole."""
    ranking: Ranking
    resamples: Resamples
    zero_if_absent: bool = False
    """Whether it counts as 0 where it has no positives, be that the split or a resample."""

    @property
    def name(self) -> str:
        return f"{self.verb.name}_{self.role}" if self.role else self.verb.name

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
    """A mean AP, which is None over no classes."""

    title: str
    classes: Sequence[ClassScore]
    subsets: Mapping[tuple[str, ...], "Metric"] = field(default_factory=dict)
    """Further means, such as a category's, each under the keys that lead to it in the JSON."""
    facts: Mapping[str, object] = field(default_factory=dict)
    """What else the JSON says of the mean."""

    @cached_property
    def per_class(self) -> dict[str, ClassScore]:
        return {each.name: each for each in self.classes}

    @property
    def mean(self) -> float | None:
        return mean_of_known(each.ap for each in self.classes)

    @cached_property
    def estimate(self) -> Estimate:
        """The mean with its interval. Nothing is resampled until one is asked for."""
        return Estimate.mean_of([each.estimate for each in self.classes])

    @property
    def tie_range(self) -> tuple[float, float] | None:
        """Bounds on the mean under any order of tied scores, if they differ."""
        counted = [each for each in self.classes if each.ap is not None]
        low, high = self.mean, mean_of_known(each.ranking.highest_ap for each in counted)
        return (low, high) if low is not None and high is not None and high > low else None

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for keys, metric in {(): self, **self.subsets}.items():
            place = result
            for key in keys:
                place = place.setdefault(key, {})
            place.update(metric.facts, mean=metric.mean, interval=metric.estimate.interval())
        if ties := self.tie_range:
            result["tie_range"] = ties
        return result | {"per_class": {each.name: each.to_json() for each in self.classes}}


class ResultFiles(NamedTuple):
    """How a benchmark's predictions are kept in files."""

    read: Callable[[Path, Split], Predictions]
    write: Callable[[Path, Predictions, Split], None]
    check_output: Callable[[Path, bool], None]
    """Refuses a path that `write` cannot take, or may not, given whether to overwrite."""


class Benchmark(ABC):
    """One set of predictions against one split. A photo is its position among the scenes."""

    mean_title = "mean"
    clips_boxes = True
    """Whether true boxes are clipped to the photo."""

    def __init__(self, predictions: Predictions, scenes: Sequence[Scene], taxonomy: Taxonomy):
        self.predictions, self.scenes, self.taxonomy = predictions, scenes, taxonomy
        self.truth = Truth.of(scenes, taxonomy, self.clips_boxes)
        self.row_photos = find_photos(predictions.image_ids, scenes)
        self.resamples = Resamples([scene.id for scene in scenes])

    @abstractmethod
    def metrics(self) -> dict[str, Metric]:
        """Matches the predictions, and ranks them by class. The keys are those of the JSON."""

    def to_json(self, metrics: Mapping[str, Metric]) -> dict[str, Any]:
        return {name: metric.to_json() for name, metric in metrics.items()}

    def notes(self, metrics: Mapping[str, Metric]) -> list[str]:
        """What a reader must know about the rules that were followed."""
        return []

    def photos(self, triplets: Int[np.ndarray, " triplets"]) -> Int[np.ndarray, " triplets"]:
        return self.row_photos[self.predictions.triplet_rows[triplets]]
