"""One class's predictions in falling order of score, and the average precision that follows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE

Area = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def all_point_area(
    gains: Float[np.ndarray, "points *resamples"],
    precisions: Float[np.ndarray, "points *resamples"],
    positives: Float[np.ndarray, " *resamples"],
) -> Float[np.ndarray, " *resamples"]:
    """AP in percent, from the true positives that each point of the curve adds."""
    return 100 * (gains * precisions).sum(axis=0, dtype=float) / positives


def eleven_point_area(
    gains: Float[np.ndarray, "points *resamples"],
    precisions: Float[np.ndarray, "points *resamples"],
    positives: Float[np.ndarray, " *resamples"],
) -> Float[np.ndarray, " *resamples"]:
    """PASCAL VOC 2007's AP: the mean precision at the recalls 0, 0.1, ..., 1, as exact tenths."""
    reached = np.floor(10 * gains.cumsum(axis=0, dtype=float) / positives) + 1
    area = 100 * (np.diff(reached, axis=0, prepend=0) * precisions).sum(axis=0) / 11
    return np.where(np.isnan(positives), np.nan, area)


@dataclass(frozen=True, eq=False)
class Ranking:
    """All that a class's AP depends on, photo by photo, so that photos can be resampled.

    Predictions that score below every true positive change no AP, and are not kept.
    """

    indices: Int[np.ndarray, " predictions"]
    """Positions in the predictions: rows for a verb, triplets for a role."""
    scores: Float[np.ndarray, " predictions"]
    photos: Int[np.ndarray, " predictions"]
    hits: Bool[np.ndarray, " predictions"]
    """The true positives."""
    positive_photos: Int[np.ndarray, " positives"]
    area: Area
    """How AP is taken from the precision-recall curve, as `all_point_area` does."""

    @classmethod
    def of(
        cls,
        indices: Int[np.ndarray, " n"],
        scores: Float[np.ndarray, " n"],
        photos: Int[np.ndarray, " n"],
        matches: Int[np.ndarray, " n"],
        positive_photos: Int[np.ndarray, " positives"],
        area: Area = all_point_area,
    ) -> "Ranking":
        """`matches` holds the positive that each prediction matches, or NONE."""
        hits = true_positives(matches, scores)
        kept = np.flatnonzero(scores >= scores[hits].min(initial=np.inf))
        order = kept[np.argsort(-scores[kept])]
        return cls(indices[order], scores[order], photos[order], hits[order], positive_photos, area)

    @property
    def positives(self) -> int:
        return len(self.positive_photos)

    @property
    def ap(self) -> float:
        depths, found = self._taken_at_hits()
        return self._ap(found / depths)

    @property
    def highest_ap(self) -> float:
        """The AP if the hits of each tie came first. No order of ties gives less than `ap`."""
        starts = np.searchsorted(-self.scores, -self.scores[self.hits])
        found = np.arange(1, len(starts) + 1)
        return self._ap(found / (starts + found - np.searchsorted(starts, starts)))

    def envelope(self) -> tuple[Float[np.ndarray, " hits"], Int[np.ndarray, " hits"]]:
        """For each hit, the interpolated precision, and how many predictions reach it."""
        depths, found = self._taken_at_hits()
        precisions = found / depths
        peaks = np.flatnonzero(precisions == _interpolated(precisions))
        next_peaks = peaks[np.searchsorted(peaks, np.arange(len(depths)))]
        return precisions[next_peaks], depths[next_peaks]

    def weighted_aps(
        self, weights: Float[np.ndarray, "photos resamples"]
    ) -> Float[np.ndarray, " resamples"]:
        """The AP if each photo were there as many times as its weight. NaN without positives."""
        depths, found = self._taken_at_hits()
        # Whatever the weights, precision rises through a run of hits, so only its end matters.
        ends = np.diff(depths - found, append=np.inf) > 0
        gains = _weigh_stretches(self.photos[self.hits], found[ends], weights)
        taken = _weigh_stretches(self.photos, depths[ends], weights)
        precisions = gains.cumsum(axis=0) / taken.cumsum(axis=0).clip(1)
        (positives,) = _weigh_stretches(self.positive_photos, np.array([self.positives]), weights)
        return self.area(gains, _interpolated(precisions), np.where(positives, positives, np.nan))

    def _ap(self, precisions: Float[np.ndarray, " hits"]) -> float:
        gains, positives = np.ones_like(precisions), np.maximum(self.positives, 1)
        return float(self.area(gains, _interpolated(precisions), positives))

    def _taken_at_hits(self) -> tuple[Int[np.ndarray, " hits"], Int[np.ndarray, " hits"]]:
        """How many predictions, and how many hits, a threshold at each hit's score takes."""
        # No threshold can part tied scores, so each hit is counted with the whole of its tie taken.
        depths = np.searchsorted(-self.scores, -self.scores[self.hits], side="right")
        return depths, np.searchsorted(depths, depths, side="right")


def _interpolated(precisions: Float[np.ndarray, "points ..."]) -> Float[np.ndarray, "points ..."]:
    """The best precision at each recall or any higher one."""
    return np.maximum.accumulate(precisions[::-1])[::-1]


def _weigh_stretches(
    photos: Int[np.ndarray, " n"],
    ends: Int[np.ndarray, " stretches"],
    weights: Float[np.ndarray, "photos resamples"],
) -> Float[np.ndarray, "stretches resamples"]:
    """The sum of the weights of `photos` from each end to the next."""
    from scipy.sparse import csr_array  # Slow to import, and only intervals need it.

    # A sparse product never holds a weight for every prediction in every resample.
    rows = np.ones(len(photos), weights.dtype), photos, np.r_[0, ends]
    return csr_array(rows, shape=(len(ends), len(weights))) @ weights


def true_positives(
    matches: Int[np.ndarray, " n"], scores: Float[np.ndarray, " n"]
) -> Bool[np.ndarray, " n"]:
    """Marks the best-scored match of each positive. Its other matches are duplicates."""
    right = np.flatnonzero(matches != NONE)
    right = right[np.argsort(-scores[right])]
    hits = np.zeros(len(matches), bool)
    hits[right[np.unique(matches[right], return_index=True)[1]]] = True
    return hits


def mean_of_known(aps: Iterable[float | None]) -> float | None:
    """The mean over the classes that have an AP, if any has."""
    known = [ap for ap in aps if ap is not None]
    return fmean(known) if known else None
