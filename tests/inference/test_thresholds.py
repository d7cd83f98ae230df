"""Thresholds, worked out on paper and against trying every one."""

from dataclasses import replace

import numpy as np
import pytest

from diabolo_jax.inference.thresholds import FEWEST_PHOTOS, choose_thresholds
from diabolo_jax.settings import Thresholds
from tests.evaluation import cases
from tests.evaluation.cases import CUP, HOLD, HOLD_OBJ, HUG, HUG_OBJ, PERSON, PLAIN, SMILE, square

PHOTOS, DEFAULTS = range(10), Thresholds(target_share=0.5)


def holding(labelled=(True, True, False), photos=PHOTOS):
    rows = [(0, HOLD, 2, -1), (0, SMILE, -1, -1)]
    return [cases.scene([PERSON, PERSON, CUP], rows, id, labelled=labelled) for id in photos]


def guesses(*said, photos=PHOTOS):
    """Each is (the subject's place, the score of smiling, the score of holding the cup)."""
    return cases.predictions(
        [
            (id, square(at), {SMILE: smile}, [(HOLD_OBJ, square(2), hold)])
            for id in photos
            for at, smile, hold in said
        ]
    )


def found(*scores, photos=PHOTOS):
    classes = [PERSON, PERSON, CUP, CUP]
    return cases.detections(
        [(id, square(at), classes[at], x) for id in photos for at, x in enumerate(scores)]
    )


def test_each_kind_parts_right_from_wrong_on_its_own_scale():
    said = guesses((0, 0.05, 0.8), (1, 0.03, 0.7))
    chosen = choose_thresholds(said, found(0.6, 0.5, 0.3, 0.1), holding(), PLAIN)
    assert chosen.levels == pytest.approx((0.2, 0.04, 0.75, 0.5))


def test_a_verbs_own_threshold_is_never_under_the_common_one():
    """Holding is right above 0.7, and hugging above 0.2, but more holding is wrong in between."""
    rows = [(0, HOLD, 4, -1), (0, HUG, 1, -1)]
    scenes = [cases.scene([PERSON] * 4 + [CUP], rows, id) for id in PHOTOS]
    holds = [(at, HOLD_OBJ, 4, score) for at, score in enumerate((0.8, 0.6, 0.5, 0.4))]
    said = cases.predictions(
        [
            (id, square(at), {}, [(role, square(target), score)])
            for id in PHOTOS
            for at, role, target, score in [*holds, (0, HUG_OBJ, 1, 0.3), (2, HUG_OBJ, 1, 0.1)]
        ]
    )
    boxes = [(id, square(at), CUP if at == 4 else PERSON, 0.9) for id in PHOTOS for at in range(5)]
    chosen = choose_thresholds(said, cases.detections(boxes), scenes, PLAIN, by_verb=True)
    assert chosen.triplets == pytest.approx(0.7)
    assert chosen.for_verbs(PLAIN) == pytest.approx([0.7, 0.3, 0.7, 0.7])


def test_unlabelled_people_are_neither_right_nor_wrong():
    said, scenes = guesses((0, 0.5, 0.6), (1, 0.9, 0.9)), holding([True, False, False])
    chosen = choose_thresholds(said, found(0.6, 0.5, 0.3), scenes, PLAIN)
    assert (chosen.verbs, chosen.triplets) == pytest.approx((0.5, 0.6))


def test_what_is_said_of_a_dropped_instance_does_not_count():
    scenes = [cases.scene([PERSON, CUP, CUP], [(0, SMILE, -1, -1)], id) for id in PHOTOS]
    said = guesses((0, 0.4, 0.1), (1, 0.9, 0.1))
    chosen = choose_thresholds(said, found(0.9, 0.1, 0.8), scenes, PLAIN)
    assert chosen.verbs == pytest.approx(0.4)


def test_a_model_that_is_never_right_keeps_the_defaults():
    wrong = cases.detections([(id, square(5), CUP, 0.9) for id in PHOTOS])
    assert choose_thresholds(guesses((1, 0.9, 0.9)), wrong, holding(), PLAIN) == DEFAULTS


@pytest.mark.parametrize("photos", [1, FEWEST_PHOTOS - 1])
def test_a_few_photos_choose_nothing_however_much_they_hold(photos):
    scenes = [cases.scene([CUP] * 30, id=id) for id in PHOTOS]
    boxes = [(id, square(at), CUP, 0.9) for id in range(photos) for at in range(30)]
    assert choose_thresholds(guesses(), cases.detections(boxes), scenes, PLAIN) == DEFAULTS


def test_without_findings_or_verbs_the_defaults_stay():
    assert choose_thresholds(guesses(), found(), holding(), PLAIN) == DEFAULTS
    bare = replace(PLAIN, verbs=())
    chosen = choose_thresholds(cases.predictions([], bare), found(0.5), holding(), bare)
    assert chosen == Thresholds(0.5)


@pytest.mark.parametrize(("wrong", "is_kept"), [(3, True), (20, False)])
def test_a_faint_instance_is_kept_if_that_costs_no_more_than_noise(wrong, is_kept):
    scenes = [cases.scene([CUP], id=id) for id in range(100)]
    boxes = [(id, square(0), CUP, 0.9 if id else 0.29) for id in range(100)]
    boxes += [(id, square(1), CUP, score) for id, score in enumerate(np.linspace(0.3, 0.4, wrong))]
    boxes += [(id, square(2), CUP, 0.1) for id in range(30)]
    chosen = choose_thresholds(guesses(), cases.detections(boxes), scenes, PLAIN).instances
    assert chosen > 0.1 and (chosen < 0.29) == is_kept
