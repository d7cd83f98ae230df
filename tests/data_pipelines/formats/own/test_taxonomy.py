import json

import pytest

from data_pipelines.errors import UserError
from data_pipelines.formats.own.taxonomy import lookalikes
from tests.data_pipelines.own_labels import line, read, write

CAST = [(name, [1, 2, 8, 9]) for name in ("person", "dog", "ball", "stick", "robot")]
PERSON, DOG, BALL, STICK, ROBOT = range(5)


def gathered(folder, *photos, given=None):
    lines = [line(f"{index}.jpg", CAST, rows) for index, rows in enumerate(photos)]
    (folder / "taxonomy.json").write_text(json.dumps(given))
    file = str(folder / "taxonomy.json") if given else ""
    return read(write(folder, lines, taxonomy=file)).taxonomy


def test_subjects_roles_and_kinds_of_target_come_from_the_labels(tmp_path):
    first = [(PERSON, "pat", DOG), (DOG, "chase", BALL), (DOG, "sit"), (ROBOT, "push", BALL)]
    second = [(DOG, "chase", PERSON), (PERSON, "lift", None, ROBOT), (PERSON, "pat")]
    taxonomy = gathered(tmp_path, first, second)
    assert taxonomy.subjects == ("dog", "person", "robot")
    assert [verb.name for verb in taxonomy.verbs] == ["chase", "lift", "pat", "push", "sit"]
    assert {role.name: role.targets for role in taxonomy.roles} == {
        "chase_obj": "either",
        "lift_obj": "either",
        "lift_instr": "either",
        "pat_obj": "person",
        "push_obj": "object",
    }
    assert not taxonomy.protocol.several_targets
    assert gathered(tmp_path, second, first[::-1]) == taxonomy


def test_several_targets_are_allowed_once_a_subject_has_them(tmp_path):
    rows = [(PERSON, "hold", BALL), (PERSON, "hold", STICK)]
    assert gathered(tmp_path, rows).protocol.several_targets
    assert not gathered(tmp_path, [rows[0], rows[0], (PERSON, "hold")]).protocol.several_targets


def test_names_that_look_like_roles_stay_apart(tmp_path):
    verbs = ["a", "a_obj", "a_instr", "a_agent", "a obj", "á", "a_obj_obj"]
    taxonomy = gathered(tmp_path, [(PERSON, verb, BALL, STICK) for verb in verbs])
    keys = {role.name for role in taxonomy.roles} | {f"{v.name}_agent" for v in taxonomy.verbs}
    assert len(keys) == 3 * len(verbs)
    assert list(lookalikes(taxonomy)) == ["'a obj' and 'a_obj'", "'a' and 'á'"]


def test_boxes_without_interactions_give_a_detector(tmp_path):
    taxonomy = gathered(tmp_path, [])
    assert (len(taxonomy.classes), taxonomy.verbs, taxonomy.subjects) == (5, (), ())


GIVEN = {
    "classes": ["robot", "stick", "ball", "dog", "person", "cat"],
    "subjects": ["person", "cat"],
    "verbs": {"stand": [], "sit": ["target"], "hit": ["target", "instrument"]},
    "exclusive": {"posture": ["stand", "sit"]},
}


def test_a_given_taxonomy_is_kept_and_what_it_leaves_out_is_gathered(tmp_path):
    photos = [(PERSON, "stand")], [(PERSON, "sit", BALL)]
    taxonomy = gathered(tmp_path, *photos, given=GIVEN)
    assert (list(taxonomy.classes), taxonomy.subjects) == (GIVEN["classes"], ("person", "cat"))
    assert [role.name for role in taxonomy.roles] == ["sit_obj", "hit_obj", "hit_instr"]
    stand, sit, hit = (verb.category for verb in taxonomy.verbs)
    assert stand == sit and sit.exclusive and not hit.exclusive
    partly = gathered(tmp_path, *photos, given={"exclusive": GIVEN["exclusive"]})
    assert [verb.category for verb in partly.verbs] == [sit, sit]


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        ([(PERSON, "kick")], {}, r"line 1: unknown verb 'kick'.*taxonomy\.json"),
        ([(DOG, "sit")], {}, "line 1: unknown subject 'dog'"),
        ([], {"classes": ["person"]}, "line 1: unknown class 'dog'"),
        ([(PERSON, "stand", BALL)], {}, "line 1: 'stand' has a target"),
        ([(PERSON, "stand"), (PERSON, "sit")], {}, "line 1: .*both 'stand' and 'sit'"),
        ([], {"exclusive": {"posture": ["stnad"]}}, "'stnad' is no class or verb"),
        ([], {"exclusive": {"a": ["sit"], "b": ["sit"]}}, "names a verb twice"),
        ([], {"verb": {}}, r"taxonomy\.json.*unknown field `verb`"),
    ],
)
def test_labels_and_a_given_taxonomy_must_agree(rows, changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        gathered(tmp_path, rows, given=GIVEN | changes)
