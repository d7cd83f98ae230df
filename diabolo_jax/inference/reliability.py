"""What `predict` gets right at a model's thresholds, and whether its scores are probabilities."""

from dataclasses import dataclass

import numpy as np

from diabolo_jax.inference.thresholds import Candidates

BINS = np.linspace(0.1, 1, 10)
"""Scores below the first are left out. They are nearly all, and would hide any error."""


@dataclass(frozen=True)
class Reliability:
    """Of triplets, or of verbs without roles. In percent, and None where nothing counts."""

    precision: float | None
    recall: float | None
    calibration_error: float | None
    """The mean gap between a bin's scores and the share of them that is right."""

    @classmethod
    def of(cls, candidates: Candidates, thresholds: np.ndarray) -> "Reliability":
        """`thresholds` has one for each verb."""
        scores, hits = candidates.scores, candidates.hits
        passing, bins = scores >= thresholds[candidates.verbs], np.digitize(scores, BINS[:-1])
        gaps = np.bincount(bins, scores - hits)[1:]
        return cls(
            _percent(hits[passing].sum(), passing.sum()),
            _percent(hits[passing].sum(), candidates.positives.sum()),
            _percent(abs(gaps).sum(), (bins > 0).sum()),
        )

    def __str__(self) -> str:
        figures = ("-" if each is None else f"{each:.1f}" for each in vars(self).values())
        return "precision {}, recall {}, calibration error {}".format(*figures)


def _percent(part: float, whole: float) -> float | None:
    return float(100 * part / whole) if whole else None
