import shutil
from collections import Counter
from dataclasses import fields

import numpy as np
import pytest

from data_pipelines.errors import UserError
from data_pipelines.readers.draft import MISSING_PHOTOS, OTHER_OBJECTS, UNLABELLED_PHOTOS
from data_pipelines.readers.h2o import STRAY_ACTIONS
from data_pipelines.readers.h2o_entities import UNREADABLE_PHOTOS
from data_pipelines.readers.taxonomies import H2O
from data_pipelines.readers.vcoco import read_labels
from data_pipelines.scene import Scene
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


@pytest.mark.parametrize(
    ("action", "message"),
    [(("hold", "99", "1"), "the id 99"), (("juggle", "1", "1"), "unknown verb 'juggle'")],
)
def test_bad_actions_are_named(root, action, message):
    with pytest.raises(UserError, match=f"{A}.json, photo {A}: .*{message}"):
        read(root, [entity("1", "person", [action])])


def test_photos_that_cannot_be_used_are_named(root):
    root.h2o("test", {A: STANDING, B: STANDING, C: None, D: STANDING}, photos=[A, C])
    write(root.path / f"h2o/more/test_images/{D}.jpg", "<html>Not found</html>")
    split = read(root)
    assert ids_of(split) == [A]
    expected = {MISSING_PHOTOS: [B], UNLABELLED_PHOTOS: [C], UNREADABLE_PHOTOS: [f"{D}.jpg"]}
    assert split.dropped == expected


@pytest.mark.parametrize(("year", "nested"), [(2017, False), (2014, True)])
def test_ho_photos_are_taken_from_coco(root, year, nested):
    labels = dict.fromkeys(["HO0000000001", "HO0000000004", "HH0000000002"], STANDING)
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
