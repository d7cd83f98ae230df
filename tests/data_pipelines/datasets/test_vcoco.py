import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import NOT_SUBJECTS
from data_pipelines.scene import NONE, TARGET
from diabolo_jax.cli.score import read_labels
from tests.data_pipelines.releases import box, ids_of, instances, named_rows, verb_list, write

PERSON, KNIFE, CAKE, BYSTANDER = 2**40, 11, 12, 13
BOXES = [box(PERSON, 7, 1), box(KNIFE, 7, 49), box(CAKE, 7, 61), box(BYSTANDER, 7, 1)]


def read(folder, *lists, boxes=BOXES, scenario="original"):
    boxes_file = write(folder / "boxes.json", instances([7, 8], boxes))
    return read_labels(boxes_file, write(folder / "verbs.json", lists), scenario)


def test_the_target_comes_before_the_instrument(tmp_path):
    split = read(
        tmp_path,
        verb_list("cut", ["instr", "obj"], [(7, PERSON, 1, KNIFE, CAKE)]),
        verb_list("eat", ["obj", "instr"], [(7, PERSON, 1, 0, KNIFE)]),
        verb_list("point", ["instr"], [(7, PERSON, 1, BYSTANDER)]),
        verb_list("hold", ["obj"], [(7, PERSON, 0, KNIFE)]),
        verb_list("stand", [], [(7, PERSON, 1)]),
    )
    assert set(named_rows(split)) == {
        (0, "cut", 2, 1),
        (0, "eat", None, 1),
        (0, "point", 3, None),
        (0, "stand", None, None),
    }
    assert split.scenes[0].labelled.tolist() == [True, False, False, False]
    slots = {role.name: role.slot for role in split.taxonomy.roles}
    assert (slots["cut_obj"], slots["cut_instr"], slots["point_instr"]) == (0, 1, 0)


def test_only_photos_with_labelled_people_are_scored(tmp_path):
    split = read(tmp_path, verb_list("smile", [], [(7, PERSON, 0)]))
    assert (ids_of(split), split.scenes[0].image, split.taxonomy.name) == ([7], None, "vcoco")


def test_a_subject_may_have_the_id_0(tmp_path):
    split = read(tmp_path, verb_list("hold", ["obj"], [(7, 0, 1, 0)]), boxes=[box(0, 7, 1)])
    assert named_rows(split) == [(0, "hold", None, None)]


@pytest.mark.parametrize("label", [1.0, True])
def test_numbers_may_be_written_as_other_tools_do(tmp_path, label):
    split = read(tmp_path, verb_list("hold", ["obj"], [(7.0, PERSON, label, float(CAKE))]))
    assert named_rows(split) == [(0, "hold", 2, None)]


def test_a_cake_is_no_subject(tmp_path):
    split = read(tmp_path, verb_list("smile", [], [(7, CAKE, 1)]))
    assert (named_rows(split), split.dropped) == ([], {NOT_SUBJECTS: ["7: smile"]})


@given(st.permutations(range(4)), st.lists(st.tuples(*[st.sampled_from([0, KNIFE, CAKE])] * 2)))
def test_roles_follow_their_boxes_in_any_order(order, pairs):
    boxes = [{**BOXES[index], "area": BOXES[index]["id"]} for index in order]
    rows = [(7, PERSON, 0, 0, 0)] + [(7, PERSON, 1, *pair) for pair in pairs]
    with tempfile.TemporaryDirectory() as folder:
        (scene,) = read(Path(folder), verb_list("eat", ["obj", "instr"], rows), boxes=boxes).scenes
    assert bool(len(scene.interactions)) == bool(pairs)
    for slot in (0, 1):
        found = {scene.areas[at] for at in scene.interactions[:, TARGET + slot] if at != NONE}
        assert found == {pair[slot] for pair in pairs} - {0}


@pytest.mark.parametrize(
    ("verb", "message"),
    [
        (verb_list("hold", ["obj"], [(7, PERSON, 1, 999)]), "photo 7: .* the id 999"),
        (verb_list("hold", ["obj"], [(7, 999, 0, 0)]), "photo 7: .* the id 999"),
        (verb_list("juggle", ["obj"], [(7, PERSON, 1, 0)]), "photo 7: unknown verb 'juggle'"),
        (verb_list("hold", ["instr"], [(7, PERSON, 1, 0)]), "'hold' has the roles"),
        (verb_list("hold", ["obj"], [(7, PERSON, 1)]), "'hold' do not agree in length"),
        (verb_list("hold", ["obj"], [(9, PERSON, 1, 0)]), "such as 9"),
    ],
)
def test_bad_verbs_are_named(tmp_path, verb, message):
    with pytest.raises(UserError, match=f"verbs.json.*{message}"):
        read(tmp_path, verb)


def test_an_ambiguous_id_is_refused(tmp_path):
    with pytest.raises(UserError, match="photo 7: two boxes have the id 11"):
        read(tmp_path, verb_list("smile", [], [(7, PERSON, 1)]), boxes=[*BOXES, BOXES[1]])


def test_vcoco_has_no_objectness(tmp_path):
    with pytest.raises(UserError, match=r"no scenario 'objectness'\. Use original"):
        read(tmp_path, verb_list("smile", [], [(7, PERSON, 1)]), scenario="objectness")


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*verbs\.json"):
        read_labels(tmp_path / "boxes.json", tmp_path / "verbs.json")


def positives(split):
    agents, roles = Counter(), Counter()
    for scene in split.scenes:
        done = defaultdict(list)
        for subject, verb, *actors in scene.interactions.tolist():
            done[subject, verb].append(actors)
        for (_, verb), rows in done.items():
            name = split.taxonomy.verbs[verb].name
            agents[name] += 1
            for slot, role in enumerate(split.taxonomy.verbs[verb].roles):
                roles[f"{name}_{role}"] += max(1, len({row[slot] for row in rows} - {NONE}))
    return {"agent": agents, "role1": roles}


@pytest.mark.parametrize("scenario", [None, "original", "objectness"])
def test_positives_are_those_of_the_official_scripts(shared, scenario):
    if scenario:
        (folder,) = (shared / "data/mini/h2o").rglob("test_vcoco")
        files = folder / "instances_test.json", folder / "interactions_test.json", scenario
        expected = json.loads((shared / "expected/h2o_seed0.json").read_text())[scenario]
    else:
        folder = shared / "data/vcoco_labels"
        files = folder / "instances_test.json", folder / "vcoco_test.json"
        expected = json.loads((shared / "expected/vcoco_seed0.json").read_text())
    for kind, counts in positives(read_labels(*files)).items():
        official = expected[kind]["per_class"]
        assert counts == Counter({name: official[name]["positives"] for name in official})
