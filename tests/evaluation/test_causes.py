import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.causes import Cause, Diagnosis
from diabolo_jax.evaluation.roles import RoleBenchmark
from diabolo_jax.evaluation.scores import score
from tests.evaluation.cases import (
    CUP,
    HOLD,
    HOLD_OBJ,
    NO_BOX,
    PERSON,
    PLAIN,
    SEVERAL,
    detections,
    predictions,
    random_case,
    scene,
    square,
    true_detections,
)

ANNA, BEN, CLEO, ANNAS_CUP, BENS_CUP, NOTHING = range(6)
SCENE = scene(
    [PERSON, PERSON, PERSON, CUP, CUP], [(ANNA, HOLD, ANNAS_CUP, NONE), (BEN, HOLD, BENS_CUP, NONE)]
)


def holds(person, target, confidence):
    return (
        1,
        square(person),
        {},
        [(HOLD_OBJ, NO_BOX if target is None else square(target), confidence)],
    )


def losses(rows, scenes, found, taxonomy=PLAIN):
    predicted = predictions(rows)
    role1 = score(predicted, scenes, taxonomy).role1
    lost = Diagnosis(RoleBenchmark(predicted, scenes, taxonomy), found).lost_ap(role1)
    return {cause: points for cause, points in lost.items() if points}, role1.mean


BEN_RIGHT = holds(BEN, BENS_CUP, 0.1)


# Anna's triplet is always found. Missing Ben's costs half. A false positive between the two
# lowers the precision of his half to 2/3, and one before hers lowers that of her half to 1/2.
@pytest.mark.parametrize(
    ("cause", "points", "rows", "undetected"),
    [
        (Cause.SUBJECT_MISSED, 50, [], BEN),
        (Cause.SUBJECT_MISSED, 50 / 3, [holds(NOTHING, BENS_CUP, 0.5), BEN_RIGHT], None),
        (Cause.TARGET_MISSED, 50, [holds(BEN, ANNAS_CUP, 0.5)], BENS_CUP),
        (Cause.TARGET_MISSED, 75, [holds(BEN, None, 0.95)], BENS_CUP),
        (Cause.WRONG_VERB, 50, [(1, square(BEN), {}, [])], None),
        (Cause.WRONG_VERB, 50 / 3, [holds(CLEO, BENS_CUP, 0.5), BEN_RIGHT], None),
        (Cause.WRONG_PAIRING, 50, [holds(BEN, ANNAS_CUP, 0.5)], None),
        (Cause.WRONG_PAIRING, 50 / 3, [holds(BEN, None, 0.5), BEN_RIGHT], None),
        (Cause.DUPLICATE, 50 / 3, [holds(ANNA, ANNAS_CUP, 0.5), BEN_RIGHT], None),
    ],
)
def test_a_case_with_one_fault_loses_to_that_cause_alone(cause, points, rows, undetected):
    found = detections([(1, square(place), CUP, 1) for place in range(5) if place != undetected])
    lost, _ = losses([holds(ANNA, ANNAS_CUP, 0.9), *rows], [SCENE], found)
    assert lost == {cause: pytest.approx(points)}


def test_roles_that_count_without_positives_have_a_cause_of_their_own():
    rows = [holds(ANNA, ANNAS_CUP, 0.9), BEN_RIGHT]
    assert losses(rows, [SCENE], true_detections([SCENE]), SEVERAL) == (
        {Cause.NO_POSITIVES: 75},
        25,
    )


@given(st.integers(0, 10**6), st.sampled_from([PLAIN, SEVERAL]), st.booleans())
def test_the_causes_add_up_to_what_is_lost_in_any_row_order(seed, taxonomy, tied):
    scenes, rows = random_case(seed, taxonomy, tied)
    found = detections([(photo, box, PERSON, 1) for photo, box, *_ in rows])
    lost, mean = losses(rows, scenes, found, taxonomy)
    assert sum(lost.values()) == pytest.approx(0 if mean is None else 100 - mean)
    assert losses(rows[::-1], scenes, found, taxonomy)[0] == pytest.approx(lost)
