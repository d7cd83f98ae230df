"""Platt scaling, and the figures that say whether scores are probabilities."""

import numpy as np
import pytest
from scipy.special import expit, logit

from diabolo_jax.inference.calibration import calibrated, rescaled
from diabolo_jax.inference.reliability import Reliability
from diabolo_jax.inference.split import PhotoPredictions
from diabolo_jax.inference.thresholds import Candidates
from diabolo_jax.settings import PredictSettings, Thresholds


def candidates(scores, hits, verbs=None, positives=(1,)):
    zeros = np.zeros(len(scores), int)
    verbs = zeros if verbs is None else np.array(verbs)
    return Candidates(np.array(scores), np.array(hits, bool), zeros, verbs, np.array(positives))


def distorted(slope, offset, count=20_000):
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.02, 0.99, count)
    return candidates(scores, rng.random(count) < expit(slope * logit(scores) + offset))


def test_each_kind_gets_the_line_that_undoes_its_distortion():
    found = calibrated(PredictSettings(), distorted(0.5, -1), distorted(2, 0.5))
    lines = found.verb_slope, found.verb_offset, found.triplet_slope, found.triplet_offset
    assert lines == pytest.approx((0.5, -1, 2, 0.5), abs=0.07)


def test_too_few_cases_change_nothing_and_no_fit_reverses_the_order():
    found = calibrated(PredictSettings(), distorted(0.5, -1, count=15), distorted(-1, 0))
    assert (found.verb_slope, found.verb_offset) == (1, 0)
    assert found.triplet_slope > 0


def test_reliability_on_paper():
    found = candidates([0.85, 0.85, 0.45, 0.45, 0.01], [1, 0, 1, 1, 1], [0, 0, 0, 1, 1], (3, 2))
    figures = Reliability.of(found, thresholds=np.array([0.5, 0.4]))
    assert list(vars(figures).values()) == pytest.approx([200 / 3, 40, 100 * (0.7 + 1.1) / 4])


def test_a_verb_that_nobody_labelled_can_be_left_out():
    found = candidates([0.9, 0.9], [1, 0], [0, 1], positives=(1, 0))
    precisions = [
        Reliability.of(x, np.zeros(2)).precision for x in (found, found.of_labelled_verbs())
    ]
    assert precisions == [50, 100]


def test_reliability_of_nothing():
    figures = Reliability.of(candidates([0.01], [0], positives=(0,)), np.array([0.5]))
    assert str(figures) == "precision -, recall -, calibration error -"


def test_an_uncalibrated_threshold_passes_the_same_scores():
    settings = PredictSettings(triplet_slope=0.7, triplet_offset=-0.6)
    raw = Thresholds(triplets=0.3, by_verb={"hold": 0.9}).uncalibrated(settings)
    photo = PhotoPredictions(*[np.array([raw.triplets])] * len(PhotoPredictions._fields))
    assert rescaled(photo, settings).triplet_scores == pytest.approx(0.3)
    assert (raw.verbs, raw.by_verb) == (pytest.approx(Thresholds.verbs), {})
