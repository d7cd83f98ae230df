import json

import pytest

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import MISSING_PHOTOS
from data_pipelines.formats.own.addresses import NO_FILE
from data_pipelines.formats.own.label_studio import LOST_TARGET, OTHER_RESULTS, WITHOUT_CLASS
from data_pipelines.formats.own.label_studio_tasks import SEVERAL_ANNOTATIONS, UNANNOTATED
from data_pipelines.scene import NONE
from tests.data_pipelines.own_labels import in_words, read, settings_for, write_photo


def rectangle(id, label, **value):
    place = {"x": 25, "y": 50, "width": 50, "height": 25, "rotation": 0}
    value = place | {"rectanglelabels": [label]} | value
    return {"id": id, "type": "rectanglelabels", "from_name": "label", "value": value}


def relation(start, end, *labels, direction="right"):
    ends = {"from_id": start, "to_id": end}
    return {"type": "relation", **ends, "direction": direction, "labels": labels}


BOXES = [rectangle("a", "person"), rectangle("b", "person"), rectangle("c", "ball")]


def task(results=BOXES, image="a.jpg", id=17, **keys):
    return {"id": id, "data": {"image": image}, "annotations": [{"result": results}]} | keys


def exported(folder, *tasks, photos=("a.jpg",), **keys):
    for name in photos:
        write_photo(folder / name)
    (folder / "export.json").write_bytes(b"\xef\xbb\xbf\r\n" + json.dumps(tasks).encode())
    return read(settings_for(folder / "export.json", **keys))


def test_percentages_become_pixels_and_relations_follow_their_direction(tmp_path):
    links = [
        relation("a", "c", "hold", "watch"),
        relation("c", "b", "kick", direction="left"),
        relation("a", "b", "hug", direction="bi"),
        relation("b", "b", "run"),
    ]
    split = exported(tmp_path, task(links + BOXES))
    assert split.scenes[0].boxes[0].tolist() == [16, 24, 48, 36]
    pairs = [(0, "hold", 2), (0, "watch", 2), (1, "kick", 2), (0, "hug", 1), (1, "hug", 0)]
    expected = {(*pair, NONE) for pair in [*pairs, (1, "run", NONE)]}
    assert in_words(split.scenes[0], split.taxonomy) == expected


@pytest.mark.parametrize(
    ("x", "y", "width", "height", "rotation"),
    [
        (16, 36, 32, -12, 0),
        (48, 24, -32, 12, 360),
        (48, 36, 32, 12, 180),
        (48, 24, 32, -12, -179.9999),
        (48, 24, 12, 32, 90),
        (16, 36, 12, 32, 270),
        (16, 24, 12, -32, 90),
    ],
)
def test_a_flipped_or_turned_box_is_the_one_on_the_screen(tmp_path, x, y, width, height, rotation):
    shares = {"x": x / 0.64, "y": y / 0.48, "width": width / 0.64, "height": height / 0.48}
    photo = {"original_width": 64, "original_height": 48, "image_rotation": 90}
    split = exported(tmp_path, task([rectangle("a", "dog", rotation=rotation, **shares) | photo]))
    assert split.scenes[0].boxes.tolist() == [[16, 24, 48, 36]]


def test_a_box_without_a_class_is_left_out_and_teaches_nobody_a_false_no(tmp_path):
    strays = [rectangle("x", "", rectanglelabels=[]), rectangle("y", "", rectanglelabels=None)]
    links = [relation(*each, "hold") for each in ("ac", "bc", "bx", "ya")]
    split = exported(tmp_path, task(strays + BOXES + links))
    assert split.scenes[0].labelled.tolist() == [True, False, False]
    assert in_words(split.scenes[0], split.taxonomy) == {(0, "hold", 2, NONE)}
    assert split.dropped == {
        WITHOUT_CLASS: ["task 17: 'x'", "task 17: 'y'"],
        LOST_TARGET: ["task 17: 'b'"],
    }


@pytest.mark.parametrize(
    "address",
    [
        "data:image/png;base64," + "AAA/\n" * 9000,
        "http://[a/a.jpg",
        "/data/upload/?d=/",
        "a/" * 9000,
    ],
    ids=["embedded", "malformed", "empty", "endless"],
)
def test_an_address_that_names_no_file_is_named(tmp_path, address):
    split = exported(tmp_path, task(id=1), task(image=address))
    assert (len(split.scenes), split.dropped) == (1, {NO_FILE: [f"task 17: {address[:40]!r}"]})
    with pytest.raises(UserError, match=r"task 17: .* names no photo's file"):
        exported(tmp_path, task(image=address))


def test_a_name_too_long_for_a_file_is_a_missing_photo(tmp_path):
    split = exported(tmp_path, task(id=1), task(image="a" * 300 + ".jpg"))
    assert split.dropped[MISSING_PHOTOS][0].endswith("(task 17)")


def test_a_project_of_ones_own_making_is_read(tmp_path):
    box = {"x": 0, "y": 0, "width": 0.5, "height": 1}
    results = [
        {"id": "a", "type": "rectangle", "value": box},
        {"id": "a", "type": "labels", "value": box | {"labels": ["dog"]}},
        {"id": "a", "type": "choices", "from_name": "quality", "value": {"choices": ["blurred"]}},
    ]
    split = exported(tmp_path, task(results, data={"img": "a.jpg", "camera": "north"}))
    assert (split.taxonomy.classes, split.taxonomy.verbs) == (("dog",), ())
    assert split.dropped == {OTHER_RESULTS: ["task 17: 'choices'"]}


def test_only_submitted_annotations_are_labels_and_a_star_beats_the_latest(tmp_path):
    def annotation(label, day, **keys):
        return {"result": [rectangle("a", label)], "updated_at": f"2024-01-0{day}T10:00Z"} | keys

    each = {
        "a.jpg": [annotation("latest", 2), annotation("old", 1)],
        "b.jpg": [annotation("starred", 1, ground_truth=True), annotation("later", 2)],
        "c.jpg": [annotation("skipped", 1, was_cancelled=True)],
        "d.jpg": [],
    }
    guessed = [{"result": [rectangle("a", "guessed")]}]
    tasks = [task(image=n, id=n[0], annotations=a, predictions=guessed) for n, a in each.items()]
    split = exported(tmp_path, *tasks, photos=each)
    assert split.taxonomy.classes == ("latest", "starred")
    assert split.dropped == {
        SEVERAL_ANNOTATIONS: ["task a", "task b"],
        UNANNOTATED: ["task c", "task d"],
    }
    with pytest.raises(UserError, match="predictions are not labels"):
        exported(tmp_path, *tasks[2:])


@pytest.mark.parametrize(
    ("address", "photo"),
    [
        ("/data/local-files/?d=photos/caf%C3%A9%201.jpg", "photos/café 1.jpg"),
        ("/data/local-files/?d=srv%5Cset%5Cphotos%5Ca.jpg", "photos/a.jpg"),
        ("/data/local-files/?d=photos/a.jpg", "../photos/a.jpg"),
        ("/data/upload/3/0123abcd-a.jpg", "upload/3/0123abcd-a.jpg"),
        ("/data/upload/3/0123abcd-a.jpg", "0123abcd-a.jpg"),
        ("/data/upload/3/0123abcd-a.jpg", "a.jpg"),
        ("s3://bucket/photos/a.jpg", "photos/a.jpg"),
        ("http://localhost:8081/a.jpg?token=1", "a.jpg"),
    ],
)
def test_the_photo_is_found_from_its_address(address, photo, tmp_path):
    (tmp_path / "project").mkdir()
    assert exported(tmp_path / "project", task(image=address), photos=[photo]).scenes[0].id == photo


def test_a_missing_photo_is_not_taken_for_its_namesake(tmp_path):
    names = ["monday/1.jpg", "monday/2.jpg", "friday/3.jpg"]
    tasks = [task(image=f"/data/local-files/?d={name}", id=name) for name in names]
    split = exported(tmp_path, *tasks, photos=[*names[:2], "3.jpg"])
    assert [scene.id for scene in split.scenes] == names[:2]
    assert "friday/3.jpg" in split.dropped[MISSING_PHOTOS][0]


@pytest.mark.parametrize(
    ("mistaken", "cause"),
    [
        (task([rectangle("a", "person", rotation=12.5)]), "rotated by 12.5 degrees"),
        (task([rectangle("a", "person", rectanglelabels=["a", "b"])]), "has 2 classes"),
        (task([rectangle("a", "person", x=None)]), "lacks x"),
        (task([rectangle("a", "person", x=[])]), r"result\[0\].value.x"),
        (task([*BOXES, BOXES[0]]), "same id"),
        (task([*BOXES, relation("a", "c")]), "from 'a' to 'c' has no label"),
        (task([*BOXES, relation("a", "z", "hold")]), "to 'z' does not join"),
        (task([*BOXES, relation("a", "c", "hold", "Hold")]), "only in case"),
        (task(data={"text": "hello"}), "must name one photo"),
        ({"id": 17, "image": "a.jpg", "label": []}, "not JSON-MIN"),
    ],
)
def test_a_mistake_is_named_with_its_task_and_cause(mistaken, cause, tmp_path):
    with pytest.raises(UserError, match=rf"export\.json, task 17: .*{cause}"):
        exported(tmp_path, task(image="b.jpg", id=1), mistaken)
