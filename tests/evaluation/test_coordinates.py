from dataclasses import replace

import numpy as np
import pytest

from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from diabolo_jax.evaluation.coordinates import check_coordinates
from diabolo_jax.evaluation.roles import RoleBenchmark
from tests.evaluation.cases import CUP, HOLD, HOLD_OBJ, NAN, PERSON, PLAIN, predictions, scene

SIZE = np.array([640, 480] * 2)


def random_boxes(count, seed=0):
    """Each is far wider than its distance from the edge, so that any reading is a valid box."""
    draw = np.random.default_rng(seed).uniform
    corners = draw(20, 120, (count, 2))
    return np.c_[corners, corners + draw(130, 300, (count, 2))]


def fault(change, kind="person", photos=40):
    """The refusal of nearly right rows once `change` has been made to one kind of their boxes."""
    true = {"person": random_boxes(photos), "target": random_boxes(photos, 1)}
    scenes = [
        replace(scene([PERSON, CUP], [(0, HOLD, 1, NONE)], id, boxes), width=640, height=480)
        for id, boxes in enumerate(zip(*true.values(), strict=True))
    ]
    noise = np.random.default_rng(2).normal(0, 2, (photos, 4))
    given = {name: boxes + noise for name, boxes in true.items()}
    given[kind] = change(given[kind])
    rows = [
        (id, person, {HOLD: 0.5}, [(HOLD_OBJ, target, 0.5)])
        for id, (person, target) in enumerate(zip(*given.values(), strict=True))
    ]
    try:
        check_coordinates(RoleBenchmark(predictions(rows), scenes, PLAIN))
    except UserError as error:
        return str(error)
    return None


def centres(boxes):
    return (boxes + boxes[:, [2, 3, 0, 1]]) / 2


@pytest.mark.parametrize("kind", ["person", "target"])
@pytest.mark.parametrize("photos", [3, 40])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: np.c_[b[:, :2], b[:, 2:] - b[:, :2]], "[x, y, width, height]"),
        (lambda b: np.c_[centres(b)[:, :2], b[:, 2:] - b[:, :2]], "centre x"),
        (lambda b: b[:, [1, 0, 3, 2]], "[y1, x1, y2, x2]"),
        (lambda b: b / SIZE, "from 0 to 1"),
        (lambda b: b / SIZE * 512, "another scale"),
        (lambda b: b / 2, "another scale"),
        (lambda b: b * 800 / 480, "another scale"),
        # These fit no label in any reading.
        (lambda b: b * 0 + [500, 400, 30, 20], "[x, y, width, height]"),
        (lambda b: b * 0 + [0.8, 0.7, 0.9, 0.95], "from 0 to 1"),
        (lambda b: b * 0 + [900, 20, 910, 700], "another scale"),
    ],
)
def test_another_convention_is_named(change, cause, photos, kind):
    message = fault(change, kind, photos)
    assert f"the {kind} boxes" in message and cause in message


@pytest.mark.parametrize("kind", ["person", "target"])
@pytest.mark.parametrize("photos", [3, 40])
@pytest.mark.parametrize(
    "change",
    [
        lambda b: b,
        lambda b: b[::-1],
        lambda b: b + 25,
        lambda b: b + [200, 0] * 2,
        lambda b: (b + centres(b)) / 2,
        lambda b: 3 * b - 2 * centres(b),
        lambda b: b * 0 + [0, 0, 5, 9],
    ],
)
def test_a_bad_model_is_scored(change, photos, kind):
    assert fault(change, kind, photos) is None


@pytest.mark.parametrize("filler", [[0, 0, 0.1, 0.1], [-1] * 4, [0, 0, 1, 1], [NAN] * 4])
def test_what_fills_an_empty_role_is_no_box(filler):
    assert fault(lambda b: b * 0 + filler, "target") is None


@pytest.mark.parametrize("value", [NAN, np.inf])
def test_one_person_without_numbers_is_named(value):
    assert "row 8 has the person_box" in fault(lambda b: np.where(b == b[7, 2], value, b))
