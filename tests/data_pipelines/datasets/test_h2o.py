import shutil
from collections import Counter
from dataclasses import fields

import numpy as np
import pytest

from data_pipelines.datasets.h2o import STRAY_ACTIONS
from data_pipelines.datasets.h2o.entities import (
    DANGLING_IDS,
    FOREIGN_ENTITIES,
    REPEATED_IDS,
    UNREADABLE_PHOTOS,
)
from data_pipelines.datasets.h2o.taxonomy import H2O
from data_pipelines.errors import UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, OTHER_OBJECTS, UNLABELLED_PHOTOS
from data_pipelines.scene import Scene
from diabolo_jax.cli.score import read_labels
from tests.data_pipelines.releases import (
    Root,
    box,
    entity,
    ids_of,
    instances,
    named_rows,
    verb_list,
    write,
)

A, B, C, D = (f"HH{number:010}" for number in range(4))
STANDING = [entity("1", "person", [("stand", "1", "1")])]


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path)


def read(root, entities=None, **settings):
    if entities:
        root.h2o("test", {A: entities})
    return root.read("evaluation", dataset="h2o", **settings)


def class_names(split):
    return [split.taxonomy.classes[index] for index in split.scenes[0].classes]


def test_the_taxonomy_is_the_papers():
    sizes = Counter(verb.category.name for verb in H2O.verbs)
    assert sizes == {"posture": 7, "motion": 11, "object": 12, "social": 13, "violent": 8}
    exclusive = {verb.category.name for verb in H2O.verbs if verb.category.exclusive}
    assert exclusive == {"posture", "motion"}
    assert (len(H2O.roles), len(H2O.classes)) == (58, 80)


def test_entities_become_a_scene(root):
    actions = [
        ("stand", "5", "5"),
        ("hug", "0", "5"),
        ("hold", "7", "5"),
        ("hold", "8", "7"),
        ("hold", "7", "5"),
        ("drink", "7", "7"),
        ("aim/shoot", "0", "5"),
    ]
    people = [entity("5", "person", actions), entity("0", "person")]
    split = read(root, [*people, entity("7", "cup", []), entity("8", "sofa")])
    assert set(named_rows(split)) == {
        (0, "stand", None, None),
        (0, "hug", 1, None),
        (0, "hold", 2, None),
        (0, "hold", 3, None),
        (0, "drink", 2, 2),
    }
    (scene,) = split.scenes
    assert (scene.id, len(scene.interactions)) == (A, 5)
    assert scene.boxes[0].tolist() == [4, 6, 20, 27]
    assert scene.labelled.tolist() == [True, False, False, False]
    assert class_names(split) == ["person", "person", "cup", "couch"]
    assert split.dropped == {STRAY_ACTIONS: [A]}


def test_the_scenarios_differ_in_objects_outside_coco(root):
    actions = [("hold", "2", "1"), ("hold", "3", "1"), ("lift", "2", "1"), ("eat", "2", "3")]
    entities = [entity("2", "plate"), entity("1", "person", actions), entity("3", "fork")]

    original = read(root, entities)
    assert class_names(original) == ["person", "fork"]
    assert original.dropped == {OTHER_OBJECTS: [f"{A}: plate"]}
    assert named_rows(original) == [
        (0, "hold", 1, None),
        (0, "lift", None, None),
        (0, "eat", None, 1),
    ]

    objectness = read(root, scenario="objectness")
    assert class_names(objectness) == ["other", "person", "fork"]
    assert named_rows(objectness) == [
        (1, "hold", 0, None),
        (1, "hold", 2, None),
        (1, "lift", 0, None),
        (1, "eat", 0, 2),
    ]


def test_an_unknown_verb_is_named(root):
    with pytest.raises(UserError, match=f"{A}.json, photo {A}: unknown verb 'juggle'"):
        read(root, [entity("1", "person", [("juggle", "1", "1")])])


def test_a_faulty_id_costs_only_the_verbs_that_it_leaves_in_doubt(root):
    elsewhere = {"vertices": (0, 0, 1, 1)}
    entities = [
        entity("1", "person", [("hold", "2", "1")]),
        entity("1", "person", [("stand", "1", "1")]),
        entity("2", "cup"),
        entity("2", "fork") | {"sourceId": B},
        entity("3", "person", [("sit", "3", "3")]) | {"sourceId": A},
        entity("3", "person", [("hold", "3", "3")], **elsewhere),
        entity("4", "person", [("stand", "4", "4"), ("hug", "3", "4")]),
        entity("5", "person", [("stand", "5", "5"), ("eat", "2", "99")]),
    ]
    split = read(root.h2o("test", {A: entities, C: [entities[3]]}))
    assert ids_of(split) == [A]
    assert split.scenes[0].labelled.tolist() == [True, False, True, False, False, False]
    assert named_rows(split) == [
        (0, "stand", None, None),
        (0, "hold", 1, None),
        (2, "sit", None, None),
    ]
    assert split.dropped == {
        FOREIGN_ENTITIES: [f"{A}: 2, of {B}", f"{C}: 2, of {B}"],
        REPEATED_IDS: [f"{A}: 1", f"{A}: 3"],
        DANGLING_IDS: [
            f"{A}: person {each}" for each in ("3 (box 2), id 3", "4, id 3", "5, id 99")
        ],
        UNLABELLED_PHOTOS: [C],
    }


def test_faulty_ids_in_the_official_files_are_mended_alike(root):
    folder = root.h2o("test", {A: None, B: None}).path / "h2o/test_vcoco"
    boxes = [box(1, A, 1), box(1, A, 1), box(2, A, 1), box(2, A, 61), box(3, A, 1), box(4, B, 61)]
    write(folder / "instances_test.json", instances([A, B], boxes))
    rows = [(A, 1, 1, 0), (A, 2, 1, 0), (A, 3, 1, 4), (A, 9, 0, 0)]
    write(folder / "interactions_test.json", [verb_list("hold", ["obj"], rows)])
    split = read(root)
    assert split.scenes[0].labelled.tolist() == [True, False, False, False]
    assert named_rows(split) == [(0, "hold", None, None)]
    assert (len(split.dropped[REPEATED_IDS]), len(split.dropped[DANGLING_IDS])) == (2, 3)


def test_photos_that_cannot_be_used_are_named(root):
    root.h2o("test", {A: STANDING, B: STANDING, C: None, D: STANDING}, photos=[A])
    write(root.path / f"h2o/more/test_images/{D}.jpg", "<html>Not found</html>")
    split = read(root)
    assert ids_of(split) == [A]
    expected = {MISSING_PHOTOS: [B], UNLABELLED_PHOTOS: [C], UNREADABLE_PHOTOS: [f"{D}.jpg"]}
    assert split.dropped == expected


@pytest.mark.parametrize(("year", "nested"), [(2017, False), (2014, True)])
def test_ho_photos_are_taken_from_coco(root, year, nested):
    labels = dict.fromkeys(["HO0000000001", "HO0000000004", "HH0000000002"], STANDING)
    write(root.path / "h2o/test_images/notes.txt", "")
    split = read(root.coco(year, nested).h2o("test", labels, photos=[]))
    assert [scene.image.name[-6:] for scene in split.scenes] == ["01.jpg", "04.jpg"]
    assert split.dropped == {MISSING_PHOTOS: ["HH0000000002"]}


def test_folders_are_found_through_links_and_loops(root, tmp_path_factory):
    elsewhere = Root(tmp_path_factory.mktemp("elsewhere")).h2o("test", {A: STANDING}).path
    (root.path / "h2o").mkdir()
    for link, target in {"a": elsewhere, "b": elsewhere, "loop": root.path}.items():
        (root.path / "h2o" / link).symlink_to(target)
    assert ids_of(read(root)) == [A]


def test_two_copies_of_the_labels_are_refused(root):
    root.h2o("test", {A: STANDING})
    shutil.copytree(root.path / "h2o/release/labels", root.path / "h2o/corrected")
    with pytest.raises(UserError, match=r"Both .*corrected/test and .*labels/test"):
        read(root)


def test_val_is_a_stable_tenth(root):
    ids = [f"HH{number:010}" for number in range(300)]

    def sides(listed):
        write(root.path / "h2o/release/images_trainval.ids", "\n".join(listed))
        streams = ("interactions", "evaluation")
        return [set(ids_of(root.read(each, dataset="h2o", eval_split="val"))) for each in streams]

    root.h2o("trainval", dict.fromkeys(ids, STANDING))
    train, val = sides(ids)
    assert train == set(ids) - val
    assert 15 <= len(val) <= 45  # Three standard deviations either side of 30.
    assert sides(ids[::-2])[1] == val & set(ids[::-2])


def test_the_official_files_are_scored_and_the_per_photo_ones_trained_on(root):
    for split in ("trainval", "test"):
        folder = root.h2o(split, {A: STANDING}).path / f"h2o/{split}_vcoco"
        write(folder / f"instances_{split}.json", instances([A], [box(1, A, 1)]))
        lists = [verb_list(verb, ["obj"], [(A, 1, 1, 0)]) for verb in ("crouch", "aim/shoot")]
        write(folder / f"interactions_{split}.json", lists)
    scored = read(root)
    assert (named_rows(scored), scored.dropped) == (
        [(0, "crouch", None, None)],
        {STRAY_ACTIONS: [A]},
    )
    assert named_rows(root.read("interactions", dataset="h2o")) == [(0, "stand", None, None)]


@pytest.mark.parametrize("scenario", ["original", "objectness"])
@pytest.mark.parametrize("form", ["test", "test_vcoco"])
def test_either_form_of_the_sample_is_the_truth_that_score_reads(root, shared, scenario, form):
    sample = shared / "data/mini/h2o"
    (root.path / "h2o").mkdir()
    for name in ("images_test.ids", "test_images", form):
        (root.path / "h2o" / name).symlink_to(next(sample.rglob(name)))
    found = read(root, scenario=scenario)
    files = (next(sample.rglob(f"{kind}_test.json")) for kind in ("instances", "interactions"))
    scored = read_labels(*files, scenario)
    assert found.taxonomy == scored.taxonomy
    for ours, theirs in zip(found.scenes, scored.scenes, strict=True):
        for name in {field.name for field in fields(Scene)} - {"image"}:
            assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
