from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.scene import NONE
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_labels import DetectionOnlyLabeller, rarity, to_labels
from tests.data_pipelines.made_up import BALL, CUT, HOLD, KNIFE, PERSON, SIT, TAXONOMY, make_scene

SETTINGS = DataSettings(max_instances=6, max_interactions=4)
BOXES = [[i, 0, i + 5, 9] for i in range(8)]


def rows_of(labels):
    return [tuple(row) for row in labels.interactions.tolist() if row[0] != NONE]


def test_a_photo_without_boxes_is_all_padding():
    labels = to_labels(make_scene(), TAXONOMY, SETTINGS)
    assert labels.classes.tolist() == [NONE] * 6
    assert labels.interactions.tolist() == [[NONE] * 4] * 4
    assert not labels.labelled.any() and not labels.boxes.any()


def test_empty_boxes_go_the_rest_are_clipped_and_triplets_follow():
    boxes = [[9, 9, 10.03, 9], [-5, 2, 10, 99], [50, 0, 60, 5], [np.nan, 0, 5, 5], [1, 1, 4, 4]]
    rows = [(1, CUT, 0, 4), (1, HOLD, 2, NONE), (3, SIT, NONE, NONE)]
    scene = make_scene(boxes, [BALL, PERSON, BALL, PERSON, KNIFE], rows)
    labels = to_labels(scene, TAXONOMY, SETTINGS)
    assert labels.boxes[:2].tolist() == [[0, 2, 10, 30], [1, 1, 4, 4]]
    assert labels.classes[:3].tolist() == [PERSON, KNIFE, NONE]
    assert rows_of(labels) == [(0, HOLD, NONE, NONE), (0, CUT, NONE, 1)]


def test_a_lost_target_leaves_no_row_beside_one_that_survives():
    rows = [(0, HOLD, 1, NONE), (0, HOLD, 2, NONE), (0, HOLD, 2, NONE)]
    scene = make_scene([BOXES[0], [0, 0, 0, 0], BOXES[2]], [PERSON, BALL, BALL], rows)
    assert rows_of(to_labels(scene, TAXONOMY, SETTINGS)) == [(0, HOLD, 1, NONE)]


def test_crowds_and_ignored_boxes_are_no_instances():
    rows = [(0, HOLD, 1, NONE), (2, SIT, NONE, NONE)]
    labels = to_labels(
        make_scene(BOXES[:3], None, rows, crowd=[1], ignored=[2]), TAXONOMY, SETTINGS
    )
    assert labels.crowd[:3].tolist() == [False, True, True]
    assert labels.labelled[:3].tolist() == [True, False, False]
    assert rows_of(labels) == [(0, HOLD, NONE, NONE)]


def test_beyond_the_padding_labelled_people_stay_then_targets_then_people():
    classes = [PERSON, BALL, PERSON, BALL, KNIFE, PERSON]
    scene = make_scene(BOXES[:6], classes, [(5, CUT, 3, 4)], crowd=[0])
    for room, kept in enumerate([[5], [3, 5], [3, 4, 5], [2, 3, 4, 5], [1, 2, 3, 4, 5]], start=1):
        labels = to_labels(scene, TAXONOMY, replace(SETTINGS, max_instances=room))
        assert labels.boxes[:, 0].tolist() == kept


def test_a_person_whose_rows_do_not_all_fit_counts_as_unlabelled():
    rows = [(person, verb, NONE, NONE) for verb in (SIT, HOLD, CUT) for person in (0, 1)]
    labels = to_labels(make_scene(BOXES[:2], None, rows), TAXONOMY, SETTINGS)
    assert labels.labelled[:2].tolist() == [True, False]
    assert rows_of(labels) == [(0, verb, NONE, NONE) for verb in (SIT, HOLD, CUT)]


@given(
    heights=st.lists(st.sampled_from([0, 9, 99]), min_size=8, max_size=8),
    pairs=st.dictionaries(st.integers(0, 7), st.integers(0, 7)),
    room=st.integers(1, 9),
)
def test_triplets_point_at_the_boxes_they_did(heights, pairs, room):
    """A box's left edge is its index in the scene, and so names it wherever it ends up."""
    boxes = [[i, 0, i + 5, height] for i, height in enumerate(heights)]
    scene = make_scene(boxes, None, [(s, HOLD, t, NONE) for s, t in pairs.items()])
    labels = to_labels(scene, TAXONOMY, DataSettings(max_instances=room))
    names = labels.boxes[labels.classes != NONE, 0].tolist()
    assert len(names) == min(room, np.count_nonzero(heights))
    found = {names[s]: None if t == NONE else names[t] for s, _, t, _ in rows_of(labels)}
    assert found == {s: t if t in names else None for s, t in pairs.items() if s in names}


def test_plain_scenes_teach_only_the_classes_that_their_dataset_labels():
    coco = Taxonomy("coco", ("cat", "knife", "person"), (1, 2, 3))
    scene = make_scene(BOXES[:3], [2, 0, 1], [(0, HOLD, 2, NONE)])
    labels = DetectionOnlyLabeller(coco, TAXONOMY, SETTINGS)(scene)
    assert labels.classes[:3].tolist() == [PERSON, KNIFE, NONE]
    assert labels.known_classes.tolist() == [True, False, True]
    assert not labels.has_verbs and not labels.labelled.any() and not rows_of(labels)


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=60))
def test_rarer_verbs_weigh_more_but_interactions_weigh_1_on_average(counts):
    weights = rarity(sorted(counts))
    assert (np.diff(weights) <= 0).all()
    assert np.average(weights, weights=sorted(counts)) == pytest.approx(1)
    assert weights.max() < 6 * len(counts) ** 0.5


def test_verbs_that_are_never_done_have_a_weight_too():
    assert rarity([0, 0]).tolist() == [1, 1]
