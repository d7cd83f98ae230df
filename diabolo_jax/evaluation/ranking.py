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
        hits = first_claims(claims, scores)
        kept = np.flatnonzero(scores >= scores[hits].min(initial=np.inf))
        order = kept[np.argsort(-scores[kept])]
        return cls(guesses[order], scores[order], photos[order], hits[order], positive_photos)

    @property
    def positives(self) -> int:
        return len(self.positive_photos)

    @property
    def ap(self) -> float:
        """The area under the precision envelope, in percent."""
        return 100 * float(self.envelope().precisions.sum()) / max(self.positives, 1)

    def envelope(self) -> Envelope:
        # No threshold can part tied guesses, so each is judged with the whole of its tie taken.
        depths = np.searchsorted(-self.scores, -self.scores[self.hits], side="right")
        precisions = np.searchsorted(depths, depths, side="right") / depths
        peaks = np.flatnonzero(precisions == np.maximum.accumulate(precisions[::-1])[::-1])
        next_peaks = peaks[np.searchsorted(peaks, np.arange(len(depths)))]
        return Envelope(precisions[next_peaks], depths[next_peaks])


def first_claims(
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
