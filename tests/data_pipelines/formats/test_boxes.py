"""Files of another detector's boxes: which photos they are about, and which classes they mean."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from data_pipelines.datasets.drawn import TAXONOMY as DRAWN
from data_pipelines.datasets.h2o.taxonomy import H2O_OBJECTNESS
from data_pipelines.datasets.vcoco import VCOCO
from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import in_pixels
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.inference.given import boxes_for_files
from diabolo_jax.inference.split import given_boxes

PERSON = {"box": [1, 2, 11, 22], "label": "person"}
OWN = Taxonomy("own", *[("cup", "dining_table", "person")] * 2)
YOLO = "0 0.175 0.5 0.25 0.75 0.95\n41 0.3875 0.4375 0.075 0.125 0.9\n"
DESK = ["person", "cup", "laptop", "chair"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("day1/a.jpg", "day2/a.jpg", "day1/é b.jpg"):
        write(name, "")


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def coco(*ids, classes=(1,), **changes):
    box = {"bbox": [1, 2, 10, 20], "score": 1} | changes
    return json.dumps([{"image_id": id, "category_id": x} | box for id in ids for x in classes])


def line(image, *instances, **more):
    return json.dumps({"image": image, "instances": instances or [PERSON], **more}) + "\n"


def read(text, *files, taxonomy=VCOCO, path="day1/boxes", say=lambda _: None, **about):
    source = BoxSource(write(path, text) if text is not None else path, **about)
    return boxes_for_files(source, taxonomy, files, say).entries


def labels(text, **options):
    return [each.label for each in read(text, "7.jpg", **options)["7.jpg", None].detections]


@pytest.mark.parametrize(
    ("text", "file"),
    [
        (coco(294), "val/COCO_val2014_000000000294.jpg"),
        (coco(294), "val/000000000294.jpg"),
        (coco(0), "000.jpg"),
        (coco("cat"), "cat.png"),
        ("\ufeff\r\n" + coco("cat.png"), "cat.png"),
        (coco("e\u0301 b"), "day1/é b.jpg"),
        (coco(2, file_name="0001.jpg"), "in/0001.jpg"),
        (line("e\u0301 b.jpg"), "day1/é b.jpg"),
        (line("a.jpg"), "day1/a.jpg"),
        (line("day2/a.jpg"), "day2/a.jpg"),
        (line("..\\day2\\a.jpg"), "day2/a.jpg"),
        (line("/gone/é b.jpg"), "day1/é b.jpg"),
        (line("/gone/day2/a.jpg") + line("/gone/day3/é b.jpg"), "day2/a.jpg"),
        ("\ufeff\r\n " + line("a.jpg").replace("\n", " \r\n\r\n"), "day1/a.jpg"),
    ],
)
def test_boxes_go_to_their_photo_alone(text, file):
    boxes = read(text, "day1/a.jpg", "day2/a.jpg", "day1/é b.jpg", "empty_0001.jpg", "2.jpg", file)
    assert list(boxes) == [(file, None)]
    (found,) = boxes[file, None].detections
    assert (found.box, found.label, found.score) == ((1, 2, 11, 22), "person", 1)


def test_the_datasets_file_names_the_photos_and_the_classes():
    images = [{"id": n + 1, "file_name": f"f_{n}.jpg", "width": 9, "height": 8} for n in (0, 1)]
    write("set.json", {"images": images, "categories": [{"id": 5, "name": "Cup"}]})
    ((key, entry),) = read(coco(1, classes=[5]), "f_0.jpg", "f_1.jpg", photos="set.json").items()
    assert (key, entry.size, entry.detections[0].label) == (("f_0.jpg", None), (9, 8), "cup")
    with pytest.raises(UserError, match="lacks image_id 3"):
        read(coco(3), "f_0.jpg", photos="set.json")


def test_lines_name_the_frames_of_a_video():
    assert list(read(line("a.mp4", frame=3), "a.mp4")) == [("a.mp4", 3)]
    assert list(read(line("saved.jpg", frame=3), "saved.jpg")) == [("saved.jpg", None)]


@pytest.mark.parametrize(
    ("taxonomy", "numbers", "choice", "names"),
    [
        (VCOCO, [1], None, ["person"]),
        (VCOCO, [0, 41], None, ["person", "cup"]),
        (VCOCO, [1, "47", 88], None, ["person", "cup", "teddy bear"]),
        (VCOCO, [1, 42, 45], None, ["person", "cup", "spoon"]),
        (VCOCO, [1, 42, 64, 57], "coco-from-1", DESK),
        (VCOCO, [1, 47, 73, 62], "coco", DESK),
        (VCOCO, [1, 47, 73, 62], "model", DESK),
        (VCOCO, [41], "coco-from-0", ["cup"]),
        (H2O_OBJECTNESS, [1, 191], None, ["person", "other"]),
        (DRAWN, [1, 2], None, ["person", "ball"]),
        (OWN, ["cup", "Person"], None, ["cup", "person"]),
        (OWN, [1, 47, 67, 88], None, ["person", "cup", "dining_table"]),
        (OWN, [0, 2], "model", ["cup", "person"]),
    ],
)
def test_numbers_are_read_where_the_file_or_the_user_settles_them(taxonomy, numbers, choice, names):
    assert labels(coco(7, classes=numbers), taxonomy=taxonomy, classes=choice) == names


@pytest.mark.parametrize(
    ("taxonomy", "numbers", "choice", "message"),
    [
        (VCOCO, [1, 42, 64, 57], None, r"42 could be surfboard \(coco\) or cup \(coco-from-1\)"),
        (VCOCO, [47], None, "could be"),
        (VCOCO, [0, 88], None, "coco has no 0"),
        (VCOCO, [0], "coco", "coco has no 0"),
        (VCOCO, [1], "yolo", "no numbering and no file"),
        (OWN, [1, 3], None, "could be"),
        (OWN, [2], None, "does not say"),
        (Taxonomy("own", *[("hat", "person")] * 2), [0, 41], None, "does not say"),
    ],
)
def test_otherwise_the_user_is_asked(taxonomy, numbers, choice, message):
    with pytest.raises(UserError, match=f"{message}.*--box-classes"):
        labels(coco(7, classes=numbers), taxonomy=taxonomy, classes=choice)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.names", "\ufeffperson\r\ncup\r\ndog\r\n\r\n"),
        ("a.yaml", "names: [person, cup, no]"),
        ("a.yml", "nc: 2\nnames:\n  0: person\n  1: cup"),
        ("a.json", ["background", "person", "cup"]),
        ("a.json", {"1": "person", "2": "cup"}),
        ("a.json", {"id2label": {"1": "person", "2": "cup"}}),
        ("a.json", {"categories": [{"id": 2, "name": "cup"}, {"id": 1, "name": "person"}]}),
    ],
)
def test_a_list_of_classes_names_the_numbers(name, content):
    assert labels(coco(7, classes=[1, 2]), classes=write(name, content)) == ["person", "cup"]


def test_a_name_beside_the_number_settles_it():
    assert labels(coco(7, classes=[42], category_name="cup")) == ["cup"]


@pytest.mark.parametrize("path", ["out/labels/desk.txt", "out/labels", "out"])
@pytest.mark.parametrize("taxonomy", [VCOCO, OWN])
def test_yolos_files_are_read(path, taxonomy):
    write("out/labels/desk.txt", YOLO.replace("0.9\n", "0.9 7\r\n\n"))
    write("out/labels/notes.txt", "not boxes")
    entry = read(None, "in/desk.jpg", path=path, taxonomy=taxonomy)["in/desk.jpg", None]
    assert [(x.box, x.label, x.score, x.meta) for x in in_pixels(entry, "", (200, 160))] == [
        ((10, 20, 60, 140), "person", 0.95, None),
        ((70, 60, 85, 80), "cup", 0.9, {"track_id": 7}),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [("set/val/labels/classes.txt", "cup\nperson"), ("set/data.yaml", "names: [cup, person]")],
)
def test_yolos_own_list_is_found(name, content):
    write(name, content)
    assert labels("0 .5 .5 .1 .1\n1 .5 .5 1 1", path="set/val/labels/7.txt") == ["cup", "person"]


@pytest.mark.parametrize("key", ["score", "confidence", "conf", "Score"])
def test_a_score_is_read_under_its_usual_names(key):
    boxes = read(line("7.jpg", PERSON | {key: 0.02, "meta": [3]}), "7.jpg")
    assert [(each.score, each.meta) for each in boxes["7.jpg", None].detections] == [(0.02, [3])]


def test_whatever_is_left_out_is_counted():
    said, text = [], line("7.jpg", PERSON, *[PERSON | {"label": "yeti"}] * 2) + line("9.jpg")
    assert len(read(text, "7.jpg", "8.jpg", say=said.append)["7.jpg", None].detections) == 1
    assert "left out 2 of the boxes, of classes that the model lacks: 'yeti' (2)" in said[0]
    assert "such as 9.jpg" in said[1] and "1 of 2 inputs, such as 8.jpg" in said[2]


@pytest.mark.parametrize(
    ("text", "files", "message"),
    [
        (coco(7), ["8.jpg"], "none of the photos.*8.jpg.*--box-photos"),
        (coco(1, 2), ["frame_000001.jpg", "2024-01-02.jpg", "9f3a1.jpg"], "none of the photos"),
        (coco(1, 2, 3), ["000.jpg", "001.jpg", "002.jpg"], "seem to count the photos"),
        (coco(1), ["0.jpg", "1.jpg"], "seem to count the photos"),
        (line("a.jpg"), ["day2/a.jpg"], "none of the photos"),
        (coco("b"), ["b.jpg", "b.png"], "could mean b.jpg or b.png"),
        (line("gone/a.jpg"), ["day1/a.jpg", "day2/a.jpg"], "could mean"),
        (coco(7), ["7.mp4"], "a video needs JSON Lines"),
        (line("a.mp4"), ["a.mp4"], 'line 1: .* a "frame"'),
        (coco(7, score=87), ["7.jpg"], "photo 7: scores must be from 0 to 1"),
        (coco(7, score=-2.5), ["7.jpg"], "logits such as -2.5"),
        (coco(7, score=None), ["7.jpg"], 'needs an "image_id" and a "score"'),
        (coco(7, bbox=[0.1, 0.1, 0.5, 0.5]), ["7.jpg"], "Give pixels"),
        (coco(7, classes=[1] * 1001), ["7.jpg"], "limit of 1,000"),
        (line("7.jpg", PERSON | {"p": 0.2}), ["7.jpg"], "if 'p' is a score"),
        (line("7.jpg", PERSON | {"box": [9, 9, 4, 4]}), ["7.jpg"], "ends before it begins"),
        (line("7.jpg", PERSON | {"label": "yeti"}), ["7.jpg"], "no class 'yeti'"),
        (line("7.jpg") * 2, ["7.jpg"], "line 2: 7.jpg already has boxes"),
        ("\n" + line("7.jpg")[:30], ["7.jpg"], "line 2: .* truncated"),
        ('{"image": "7.jpg", "boxes": []}', ["7.jpg"], "line 1: .*`instances`"),
        ('{\n"labels": [0], "scores": [1], "bboxes": []}', ["7.jpg"], "mmdetection.*YOLO"),
        ('{"images": [], "annotations": []}', ["7.jpg"], "COCO instances file"),
        ("1,-1,10,20,30,40,0.9", ["7.jpg"], "CSV"),
        ("", ["7.jpg"], "it is empty"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_mistakes_are_named(text, files, message):
    with pytest.raises(UserError, match=message):
        read(text, *files)


@pytest.mark.parametrize("text", ["0 10 20 60 140", "0 .1 .1 .2 .1 .2 .2", "0 .5 .5", "a 0 0 1 1"])
def test_pixels_and_polygons_are_not_taken_for_yolos_boxes(text):
    with pytest.raises(UserError, match="line 1: YOLO's lines are"):
        labels(text, path="7.txt")


def evaluated(text, ids, path="boxes", **data):
    scenes = [SimpleNamespace(id=id, width=200, height=160) for id in ids]
    records = SimpleNamespace(taxonomy=VCOCO, scenes=lambda: scenes)
    settings = SimpleNamespace(data=DataSettings(**data))
    found = given_boxes(BoxSource(write(path, text)), scenes, records, settings)
    return [len(each.scores) for each in found]


def test_evaluation_reads_every_format_in_the_order_of_its_photos():
    assert evaluated(coco(1, "3", 3, 99), [3, 2, 1]) == [2, 0, 1]
    assert evaluated(coco(3, classes=[1] * 300), [3]) == [300]
    assert evaluated("[]", [3]) == [0]
    lines = line(write("val/COCO_val2014_000000000002.jpg", "")) + line("train/000000000004.jpg")
    assert evaluated(lines, [3, 2, 4]) == [0, 1, 1]
    assert evaluated(YOLO, [3, 2], "000000000002.txt") == [0, 2]
    own = {"dataset": "own", "labels": "day1/labels.jsonl"}
    assert evaluated(coco("a.jpg"), ["a.jpg", "b/a.jpg"], **own) == [1, 0]
    assert evaluated(line("day1/a.jpg") + line("day2/a.jpg"), ["a.jpg"], **own) == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (coco(1, 7, 8), "for another split.*such as '7"),
        (coco(1, score=95), "not percentages"),
        (line("1.jpg", width=100, height=80), "boxes are for 100 x 80"),
    ],
)
def test_evaluation_refuses_boxes_that_would_score_low_in_silence(text, message):
    with pytest.raises(UserError, match=message):
        evaluated(text, [1, 2, 3])
