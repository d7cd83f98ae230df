import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.coverage import coverage
from data_pipelines.scene import NONE
from diabolo_jax.evaluation.bootstrap import FEWEST_PHOTOS, RESAMPLES, Estimate, Resamples
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.scores import score
from tests.evaluation.cases import (
    CUP,
    HOLD,
    PERSON,
    PLAIN,
    SEVERAL,
    predictions,
    random_case,
    scene,
    square,
)


def everything(scores):
    """Each mean and each class, by name."""
    metrics = scores.metrics | scores.role1.subsets
    classes = {
        (name, key): each for name in metrics for key, each in metrics[name].per_class.items()
    }
    return metrics | classes


def holders(count, found):
    """A cup is held in every photo, and the model sees that in the first few."""
    scenes = [scene([PERSON, CUP], [(0, HOLD, 1, NONE)], id) for id in range(count)]
    return predictions([(id, square(0), {HOLD: 0.5}, []) for id in range(found)]), scenes


@given(
    st.integers(0, 10**6),
    st.sampled_from([PLAIN, SEVERAL]),
    st.booleans(),
    st.integers(0, RESAMPLES - 1),
)
def test_a_resample_scores_as_its_photos_really_repeated(seed, taxonomy, tied, resample):
    scenes, rows = random_case(seed, taxonomy, tied)
    counts = Resamples([each.id for each in scenes]).weights[:, resample].astype(int)
    copies = [(each, n) for each, count in zip(scenes, counts, strict=True) for n in range(count)]
    repeated = score(
        predictions(
            [
                (f"{each.id} {n}", *row[1:])
                for each, n in copies
                for row in rows
                if row[0] == each.id
            ]
        ),
        [replace(each, id=f"{each.id} {n}") for each, n in copies],
        taxonomy,
    )
    weighted = everything(score(predictions(rows), scenes, taxonomy))
    for name, each in everything(repeated).items():
        expected = np.nan if each.estimate.value is None else each.estimate.value
        found = weighted[name].estimate.resampled[resample]
        assert found == pytest.approx(expected, abs=1e-4, nan_ok=True), name


def test_a_photo_is_drawn_as_often_in_any_order():
    ids = [*range(20), "a", "b", 2**40]
    order = random.Random(0).sample(range(len(ids)), len(ids))
    weights = Resamples(ids).weights
    assert (weights.sum(axis=0) == len(ids)).all()
    assert (Resamples([ids[index] for index in order]).weights == weights[order]).all()


def test_the_margin_of_a_share_is_the_binomial_one():
    # Without a false positive, AP is the share of the positives that is found.
    estimate = score(*holders(400, 100), PLAIN).agent.estimate
    assert estimate.margin == pytest.approx(100 * 1.96 * np.sqrt(0.25 * 0.75 / 400), rel=0.1)


def test_an_interval_stays_within_what_is_possible():
    assert score(*holders(10, 9), PLAIN).agent.estimate.interval()[1] == 100
    assert score(*holders(10, 1), PLAIN).agent.estimate.interval()[0] == 0


def test_too_few_photos_give_no_interval():
    assert score(*holders(FEWEST_PHOTOS - 1, 2), PLAIN).agent.estimate.interval() is None
    assert score(*holders(FEWEST_PHOTOS, 2), PLAIN).agent.estimate.interval()


def test_bias_widens_an_interval_and_does_not_move_it():
    interval = Estimate(50.0, np.full(RESAMPLES, 53.0), photos=100).interval()
    assert interval == pytest.approx((50 - 1.96 * 3, 50 + 1.96 * 3), abs=0.01)


def test_means_alone_resample_nothing(monkeypatch):
    monkeypatch.delattr(Ranking, "weighted_aps")
    assert score(*holders(10, 5), PLAIN).agent.mean == 50


@pytest.mark.slow
def test_intervals_hold_the_truth_about_19_times_in_20():
    for name, (ours, _) in coverage(photos=250, splits=150).items():
        assert 0.89 <= ours <= 0.99, name
