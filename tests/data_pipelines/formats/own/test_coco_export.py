import json

import pytest

from data_pipelines.errors import UserError
from data_pipelines.formats.own.addresses import NO_FILE
from data_pipelines.formats.own.coco_export import ATTRIBUTES, BACKGROUND, WITHOUT_BOX
from data_pipelines.formats.own.label_file import LabelFile
from tests.data_pipelines.own_labels import read, settings_for, write_photo
from tests.data_pipelines.releases import box


def export(*boxes, names=("a.jpg",), **keys):
    return {
        "info": {},
        "categories": [{"id": id, "name": name} for id, name in enumerate(["ball", "dog", "ball"])],
        "images": [
            {"id": id, "file_name": name, "width": 64, "height": 48}
            for id, name in enumerate(names)
        ],
        "annotations": boxes or [box(1, 0, 1)],
    } | keys


def saved(folder, content, file="a.json", photos=("a.jpg",), **style):
    for name in photos:
        write_photo(folder / name)
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(json.dumps(content, **style), encoding="utf-8-sig")
    return settings_for(folder / file)


@pytest.mark.parametrize("style", [{}, {"indent": 2, "sort_keys": True}])
def test_boxes_are_read_and_all_else_is_named(tmp_path, style):
    content = export(
        box(1, 0, 1, attributes={"action": "hold", "rotation": 0.0}, segmentation=[], area=200),
        box(2, 0, 2, (30, 30, -10, 5), iscrowd=1, holds=1),
        box(3, 0, 2, (20, 20, 20, 10), attributes={"action": "lie", "rotation": 270}),
        box(4, 0, 1, ()),
        names=["a.jpg", "b.jpg", "data:image/png;base64,AAAA"],
        relations=[],
    )
    split = read(saved(tmp_path, content, photos=["a.jpg", "b.jpg"], **style))
    scene, empty = split.scenes
    assert (split.taxonomy.classes, split.taxonomy.verbs) == (("ball", "dog"), ())
    assert scene.boxes.tolist() == [[1, 2, 11, 22], [20, 30, 30, 35], [25, 15, 35, 35]]
    assert (scene.classes.tolist(), scene.crowd.tolist()) == ([1, 0, 0], [False, True, False])
    assert not len(empty.boxes)
    assert split.dropped == {
        ATTRIBUTES: ["'action' (annotations: 2)", "'holds' (annotations: 1)", "'relations'"],
        WITHOUT_BOX: ["annotation 4"],
        NO_FILE: ["image 2: 'data:image/png;base64,AAAA'"],
        BACKGROUND: [f"{tmp_path / 'b.jpg'} (image 1)"],
    }


@pytest.mark.parametrize(
    ("file", "name", "photo"),
    [
        ("annotations/instances_default.json", "a.jpg", "images/a.jpg"),
        ("annotations/instances_Train.json", "day/a.jpg", "images/Train/day/a.jpg"),
        ("annotations/instances_val2017.json", "a.jpg", "val2017/a.jpg"),
        ("train/_annotations.coco.json", "a.jpg", "train/a.jpg"),
        ("result.json", "images\\1\\0123abcd-a.jpg", "images/1/0123abcd-a.jpg"),
        ("result.json", "../../media/upload/1/0123abcd-a.jpg", "images/0123abcd-a.jpg"),
        ("result.json", "/data/upload/1/0123abcd-a.jpg", "images/0123abcd-a.jpg"),
        ("result.json", "cafe\u0301.jpg", "caf\u00e9.jpg"),
    ],
)
def test_photos_are_found_where_the_tools_put_them(tmp_path, file, name, photo):
    [scene] = read(saved(tmp_path, export(names=[name]), file, [photo])).scenes
    assert scene.image.path.samefile(tmp_path / photo)


def test_roboflows_copies_of_a_photo_are_one_group(tmp_path):
    names = ["a_jpg.rf.01ab.jpg", "a_jpg.rf.23cd.jpg", "b.jpg"]
    entries = LabelFile(saved(tmp_path, export(names=names), photos=names)).entries
    assert [entry.line.group for entry in entries] == ["a_jpg", "a_jpg", None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (export(box(7, 9, 1)), 'annotation 7: .* id 9, which "images" lacks'),
        (export(box(7, 0, 9)), 'annotation 7: .* id 9, which "categories" lacks'),
        (export(box(7, 0, 1, (1, 2, 3))), "annotation 7: .*3 numbers"),
        (export(box(7, 0, 1, attributes={"rotation": 30})), "annotation 7: .*rotated by 30"),
        (export(box(7, 0, 1, (0.1, 0.1, 0.5, 0.5))), "image 0: .*fractions"),
        (export(images=export()["images"] * 2), '"images" repeats the id 0'),
    ],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(saved(tmp_path, content))
