"""Platt scaling: fits the slope and offset under which held-out scores are probabilities."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from diabolo_jax.inference.split import PhotoPredictions
from diabolo_jax.inference.thresholds import FEWEST_HITS, Candidates
from diabolo_jax.settings import PredictSettings

LEAST_SCORE = 0.01
"""Lower scores are nearly all, and would decide the fit."""
LEAST_SLOPE = 0.1
"""The order of the scores, and so every AP, stays as it is."""


def calibrated(
    settings: PredictSettings, verbs: Candidates, triplets: Candidates
) -> PredictSettings:
    """The candidates' scores are uncalibrated."""
    (verb_slope, verb_offset), (slope, offset) = _platt(verbs), _platt(triplets)
    return replace(
        settings,
        verb_slope=verb_slope,
        verb_offset=verb_offset,
        triplet_slope=slope,
        triplet_offset=offset,
    )


def rescaled(photo: PhotoPredictions, settings: PredictSettings) -> PhotoPredictions:
    """Uncalibrated predictions, as the model gives them under these settings."""
    verbs, triplets = _logits(photo.agent_scores), _logits(photo.triplet_scores)
    return photo._replace(
        agent_scores=expit(settings.verb_slope * verbs + settings.verb_offset),
        triplet_scores=expit(settings.triplet_slope * triplets + settings.triplet_offset),
    )


def _logits(scores: np.ndarray) -> np.ndarray:
    return logit(scores.astype(float).clip(0, 1 - 1e-7))


def _platt(candidates: Candidates) -> tuple[float, float]:
    counted = candidates.scores >= LEAST_SCORE
    hits = candidates.hits[counted]
    logits = _logits(candidates.scores[counted])
    if min(hits.sum(), (~hits).sum()) < FEWEST_HITS:
        return 1.0, 0.0

    def cross_entropy(line: np.ndarray) -> float:
        return np.logaddexp(0, np.where(hits, -1, 1) * (line[0] * logits + line[1])).mean()

    slope, offset = minimize(cross_entropy, (1, 0), bounds=[(LEAST_SLOPE, None), (None, None)]).x
    return round(float(slope), 4), round(float(offset), 4)
