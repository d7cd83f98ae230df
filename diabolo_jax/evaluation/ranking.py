"""One class's guesses in falling order of score, and the average precision that follows."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE


class Envelope(NamedTuple):
    """For each hit, the best precision at its recall or any higher one."""

    precisions: Float[np.ndarray, " hits"]
    depths: Int[np.ndarray, " hits"]
    """How many guesses are taken to reach that precision."""


@dataclass(frozen=True, eq=False)
class Ranking:
    """All that a class's AP depends on, photo by photo, so that photos can be resampled.

    Guesses that score below every right one change no AP, and are not kept.
    """

    guesses: Int[np.ndarray, " guesses"]
    """Positions in the predictions: rows for a verb, triplets for a role."""
    scores: Float[np.ndarray, " guesses"]
    photos: Int[np.ndarray, " guesses"]
    hits: Bool[np.ndarray, " guesses"]
    positive_photos: Int[np.ndarray, " positives"]

    @classmethod
    def of(
        cls,
        guesses: Int[np.ndarray, " n"],
        scores: Float[np.ndarray, " n"],
        photos: Int[np.ndarray, " n"],
        claims: Int[np.ndarray, " n"],
        positive_photos: Int[np.ndarray, " positives"],
    ) -> "Ranking":
        """`claims` holds the positive that each guess is right about, or NONE."""
        hits = true_positives(claims, scores)
        kept = np.flatnonzero(scores >= scores[hits].min(initial=np.inf))
        order = kept[np.argsort(-scores[kept])]
        return cls(guesses[order], scores[order], photos[order], hits[order], positive_photos)

    @property
    def positives(self) -> int:
        return len(self.positive_photos)

    @property
    def ap(self) -> float:
        """The area under the precision envelope, in percent."""
        return self._area(self.envelope().precisions)

    @property
    def highest_ap(self) -> float:
        """The AP if the hits of each tie came first. No order of ties gives less than `ap`."""
        starts = np.searchsorted(-self.scores, -self.scores[self.hits])
        found = np.arange(1, len(starts) + 1)
        precisions = found / (starts + found - np.searchsorted(starts, starts))
        return self._area(np.maximum.accumulate(precisions[::-1])[::-1])

    def envelope(self) -> Envelope:
        depths, found = self._taken_at_hits()
        precisions = found / depths
        peaks = np.flatnonzero(precisions == np.maximum.accumulate(precisions[::-1])[::-1])
        next_peaks = peaks[np.searchsorted(peaks, np.arange(len(depths)))]
        return Envelope(precisions[next_peaks], depths[next_peaks])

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
        envelope = np.maximum.accumulate(precisions[::-1])[::-1]
        area = (gains * envelope).sum(axis=0, dtype=float)
        (positives,) = _weigh_stretches(self.positive_photos, np.array([self.positives]), weights)
        return 100 * area / np.where(positives, positives, np.nan)

    def _area(self, precisions: Float[np.ndarray, " hits"]) -> float:
        return 100 * float(precisions.sum()) / max(self.positives, 1)

    def _taken_at_hits(self) -> tuple[Int[np.ndarray, " hits"], Int[np.ndarray, " hits"]]:
        """How many guesses, and how many hits, a threshold at each hit's score takes."""
        # No threshold can part tied guesses, so each is judged with the whole of its tie taken.
        depths = np.searchsorted(-self.scores, -self.scores[self.hits], side="right")
        return depths, np.searchsorted(depths, depths, side="right")


def _weigh_stretches(
    photos: Int[np.ndarray, " n"],
    ends: Int[np.ndarray, " stretches"],
    weights: Float[np.ndarray, "photos resamples"],
) -> Float[np.ndarray, "stretches resamples"]:
    """The sum of the weights of `photos` from each end to the next."""
    from scipy.sparse import csr_array  # Slow to import, and only intervals need it.

    # A sparse product never holds a weight for every guess in every resample.
    rows = np.ones(len(photos), weights.dtype), photos, np.r_[0, ends]
    return csr_array(rows, shape=(len(ends), len(weights))) @ weights


def true_positives(
    claims: Int[np.ndarray, " n"], scores: Float[np.ndarray, " n"]
) -> Bool[np.ndarray, " n"]:
    """Marks the best-scored claim to each positive. The other claims to it are duplicates."""
    right = np.flatnonzero(claims != NONE)
    right = right[np.argsort(-scores[right])]
    hits = np.zeros(len(claims), bool)
    hits[right[np.unique(claims[right], return_index=True)[1]]] = True
    return hits


def mean_of_known(aps: Iterable[float | None]) -> float | None:
    """The mean over the classes that have an AP, if any has."""
    known = [ap for ap in aps if ap is not None]
    return fmean(known) if known else None
