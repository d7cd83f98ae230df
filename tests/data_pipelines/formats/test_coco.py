import codecs
import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from data_pipelines.datasets.coco import COCO_CLASSES, CocoPart, read_split
from data_pipelines.errors import UserError
from data_pipelines.formats import coco
from data_pipelines.formats.draft import MISSING_PHOTOS
from tests.data_pipelines.releases import box, ids_of, instances, write, write_photo


@pytest.fixture
def part(tmp_path):
    return CocoPart(tmp_path, "val2017")


def read(part, content):
    write(part.labels, content)
    for image in content["images"]:
        write_photo(part.photos / image["file_name"])
    return read_split(part)


def test_boxes_are_kept_whole(part):
    boxes = [
        box(1, 1, 61, [296.65, 388.33, 1.03, 0.0], area=0, segmentation=[[1, 2, 3, 4, 5, 6]]),
        box(2, 1, 1, [-5, -5, 100, 10], iscrowd=1, area=7.5, segmentation={"counts": [3]}),
        box(3, 1, 49, [1, 2, 3, 4], ignore=1),
    ]
    (scene,) = read(part, instances([1], boxes)).scenes
    expected = [[296.65, 388.33, 296.65 + 1.03, 388.33], [-5, -5, 95, 5], [1, 2, 4, 6]]
    assert scene.boxes.tolist() == expected
    assert scene.classes.tolist() == [2, 0, 1]
    assert scene.areas.tolist() == [0, 7.5, 12]
    assert scene.crowd.tolist() == [False, True, False]
    assert scene.ignored.tolist() == [False, False, True]
    assert not scene.labelled.any()


def test_a_photo_without_boxes_is_a_scene(part):
    (scene,) = read(part, instances([1], [])).scenes
    assert scene.boxes.shape == scene.interactions.shape == (0, 4)


def test_ids_are_kept_as_given(part):
    ids = [0, "007", "a b é", 2**31 + 5, 2**63 + 1]
    classes = {id: f"class {id}" for id in ids}
    split = read(part, instances(ids, [box(id, id, id) for id in ids], classes))
    assert ids_of(split) == list(split.taxonomy.class_ids) == ids
    assert [scene.classes.item() for scene in split.scenes] == [0, 1, 2, 3, 4]


def test_missing_photos_are_named(part):
    read(part, instances([1, 2, 3], []))
    (part.photos / "2.jpg").unlink()
    split = read_split(part)
    assert ids_of(split) == [1, 3]
    assert split.dropped == {MISSING_PHOTOS: ["2.jpg"]}


def test_a_file_saved_on_windows_reads_the_same(part):
    content = instances([1], [box(1, 1, 61)])
    (clean,) = read(part, content).scenes
    text = json.dumps(content, indent=1).replace("\n", "\r\n")
    part.labels.write_bytes(codecs.BOM_UTF8 + text.encode())
    assert read_split(part).scenes[0].boxes.tolist() == clean.boxes.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (instances([1], [box(5, 2, 1)]), 'photo 2: box 5 names the id 2, which "images" lacks'),
        (instances([1], [box(5, 1, 12)]), 'photo 1: box 5 names the id 12, which "categories"'),
        (instances([1, 1], []), '"images" repeats the id 1'),
        (instances([1], [], {1: "cat", 2: "cat"}), "repeats a name"),
        (instances([1], [box(5, 1, 1, [1, 2, 3])]), r"annotations\[0\].bbox"),
        ({"images": []}, "missing required field"),
        ('{"images": [', "truncated"),
    ],
)
def test_bad_files_are_named(part, content, message):
    with pytest.raises(UserError, match=f"instances_val2017.json.*{message}"):
        coco.read_instances(write(part.labels, content))


def test_the_sample_reads_as_in_pycocotools(shared):
    part = CocoPart(shared / "data/mini/coco", "train2017")
    split, peer = read_split(part), COCO(part.labels)
    assert dict(zip(split.taxonomy.class_ids, split.taxonomy.classes, strict=True)) == COCO_CLASSES
    assert ids_of(split) == list(peer.imgs)
    for scene in split.scenes:
        boxes = peer.imgToAnns[scene.id]
        ids = [split.taxonomy.class_ids[index] for index in scene.classes]
        assert ids == [each["category_id"] for each in boxes]
        sized = np.hstack([scene.boxes[:, :2], scene.boxes[:, 2:] - scene.boxes[:, :2]])
        assert np.allclose(sized.ravel(), [value for each in boxes for value in each["bbox"]])
