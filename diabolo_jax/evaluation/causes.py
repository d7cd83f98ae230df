"""Why a benchmark's headline AP falls short of 100.

A class's AP is the mean, over its positives, of the precision at which each is found. So a positive
loses all of its share if it is never found, and otherwise the part that false positives make up of
those taken with it. Giving each miss and false positive one cause splits the loss exactly.
"""

from enum import IntEnum

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.benchmark import Metric
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped
from diabolo_jax.evaluation.predictions import DetectedBoxes
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.roles import RoleBenchmark
from diabolo_jax.evaluation.truth import find_photos


class Cause(IntEnum):
    SUBJECT_MISSED = 0
    TARGET_MISSED = 1
    WRONG_VERB = 2
    WRONG_PAIRING = 3
    DUPLICATE = 4
    NO_POSITIVES = 5

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Diagnosis:
    """Gives each error of scenario 1 the first cause that applies."""

    def __init__(self, benchmark: RoleBenchmark, detections: DetectedBoxes) -> None:
        self.benchmark, self.detections = benchmark, detections
        photos = find_photos(detections.image_ids, benchmark.scenes)
        self._order = np.argsort(photos, kind="stable")
        self._photos, self._boxes = photos[self._order], detections.boxes[self._order]
        positives = benchmark.truth.positives
        kinds = len(benchmark.taxonomy.classes) if benchmark.checks_target_class else 1
        groups = photos.astype(int) * kinds + detections.classes % kinds
        true, order = positives.photos * kinds + positives.target_classes % kinds, groups.argsort()
        found = detections.boxes[order], groups[order]
        detected = most_overlapped(positives.target_boxes, true, *found)[1] >= MATCH
        self._target_missed = np.flatnonzero((positives.target_classes != NONE) & ~detected)

    def detections_at(
        self, boxes: Float[np.ndarray, "n 4"], photos: Int[np.ndarray, " n"]
    ) -> Int[np.ndarray, " n"]:
        """The detection, of any class, that each box matches best, or NONE."""
        nearest, overlap = most_overlapped(boxes, photos, self._boxes, self._photos)
        found = np.full(len(boxes), NONE)
        found[overlap >= MATCH] = self._order[nearest[overlap >= MATCH]]
        return found

    def false_positive_causes(
        self, triplets: Int[np.ndarray, " triplets"], hits: Bool[np.ndarray, " triplets"]
    ) -> Int[np.ndarray, " triplets"]:
        """What is wrong with each predicted triplet. NONE for a true positive."""
        matches = self.benchmark.match(triplets)
        tests = {
            NONE: hits,
            Cause.DUPLICATE: matches.scenario1 != NONE,
            Cause.SUBJECT_MISSED: self.benchmark.people(triplets) == NONE,
            Cause.WRONG_VERB: matches.nearest == NONE,
            Cause.TARGET_MISSED: np.isin(matches.nearest, self._target_missed),
        }
        return np.select(list(tests.values()), list(tests), Cause.WRONG_PAIRING)

    def lost_ap(self, headline: Metric) -> dict[Cause, float]:
        """The points lost to each cause. They add up to 100 minus the metric's mean."""
        lost = [
            self._lost_by_class(index, each.ranking)
            for index, each in enumerate(headline.classes)
            if each.ap is not None
        ]
        return dict(zip(Cause, np.mean(lost, axis=0).tolist(), strict=True)) if lost else {}

    def _lost_by_class(self, index: int, ranking: Ranking) -> Float[np.ndarray, " causes"]:
        """Misses share evenly what is lost even at a precision of 1."""
        if not ranking.positives:
            return 100.0 * (np.array(list(Cause)) == Cause.NO_POSITIVES)
        wrong = self.false_positive_causes(ranking.indices, ranking.hits)
        _, depths = ranking.envelope()
        ones, positives = np.ones(len(depths)), np.array(ranking.positives)
        shares = (np.cumsum(wrong == cause)[depths - 1] / depths for cause in Cause)
        diluted = [ranking.area(ones, share, positives) for share in shares]
        missed = np.bincount(self._miss_causes(index, ranking), minlength=len(Cause))
        return (100 - ranking.area(ones, ones, positives)) * missed / max(missed.sum(), 1) + diluted

    def _miss_causes(self, index: int, ranking: Ranking) -> Int[np.ndarray, " misses"]:
        found = self.benchmark.match(ranking.indices[ranking.hits]).scenario1
        missed = np.setdiff1d(self.benchmark.class_positives(index), found)
        tests = {
            Cause.SUBJECT_MISSED: ~self.benchmark.has_subject(missed),
            Cause.TARGET_MISSED: np.isin(missed, self._target_missed),
            Cause.WRONG_VERB: ~self.benchmark.has_subject(missed, index),
        }
        return np.select(list(tests.values()), list(tests), Cause.WRONG_PAIRING)
