from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.merging import merged
from data_pipelines.scene import NONE, Scene

PERSON, NEAR, FAR, CUP = (0, 0, 10, 20), (1, 0, 11, 20), (30, 0, 40, 20), (5, 5, 9, 9)


def scene(pairs):
    """Each is (subject's box, verb, target's box, target's class)."""
    boxes = [box for pair in pairs for box in (pair[0], pair[2])]
    classes = [label for pair in pairs for label in (0, pair[3])]
    rows = [(2 * at, pair[1], 2 * at + 1, NONE) for at, pair in enumerate(pairs)]
    return Scene.of(0, None, (64, 64), boxes, classes, rows)


def test_a_person_who_is_boxed_for_two_verbs_does_both():
    one = merged(scene([(PERSON, 0, CUP, 1), (NEAR, 1, CUP, 1), (FAR, 1, CUP, 1)]))
    assert one.boxes.tolist() == [[0.5, 0, 10.5, 20], [*CUP], [*FAR]]
    assert one.interactions[:, :3].tolist() == [[0, 0, 1], [0, 1, 1], [2, 1, 1]]


def test_people_who_overlap_stay_apart_if_boxed_for_one_verb_or_paired():
    assert len(merged(scene([(PERSON, 0, CUP, 1), (NEAR, 0, CUP, 1)])).boxes) == 3
    assert len(merged(scene([(PERSON, 0, NEAR, 0)])).boxes) == 2


boxes = st.sampled_from([PERSON, NEAR, FAR, CUP, (2, 0, 12, 20)])


@given(st.lists(st.tuples(boxes, st.integers(0, 2), boxes, st.integers(0, 2)), max_size=8))
def test_no_pair_is_lost_or_turned_on_itself(pairs):
    pairs = [pair for pair in pairs if pair[0] != pair[2]]
    one = merged(scene(pairs))
    kept = [(verb, one.classes[target]) for _, verb, target, _ in one.interactions]
    assert sorted(kept) == sorted((pair[1], pair[3]) for pair in set(pairs))
    assert (one.interactions[:, 0] != one.interactions[:, 2]).all()
