import json
import unicodedata

import pytest

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, UNREADABLE_PHOTOS
from data_pipelines.formats.own.json_lines import read_lines
from data_pipelines.formats.own.label_file import BOXES_ONLY, FAR_OUTSIDE
from data_pipelines.scene import NONE
from tests.data_pipelines.own_labels import CAST, content, line, read, settings_for, write

LINES = [line("my photos/café.jpg"), line("my photos/b.png", rows=[(0, "pick up", 2)])]


def test_a_line_becomes_a_scene(tmp_path):
    split = read(write(tmp_path, LINES))
    scene = split.scenes[0]
    assert split.taxonomy.classes == ("gâteau", "knife", "person")
    assert [verb.name for verb in split.taxonomy.verbs] == ["cut", "pick up", "stand"]
    assert (scene.id, scene.width, scene.height) == ("my photos/café.jpg", 64, 48)
    assert scene.boxes.tolist() == [box for _, box in CAST]
    assert (scene.classes.tolist(), scene.labelled.tolist()) == ([2, 0, 1], [True, False, False])
    assert scene.interactions.tolist() == [[0, 0, 1, 2], [0, 2, NONE, NONE]]
    assert not split.dropped


def with_scores(text):
    text = text.replace('"label"', '"score": 0.9, "label"').replace('"verb"', '"score": 1, "verb"')
    return text.replace('"image"', '"width": 64, "height": 48, "frame": 3, "time": 0.1, "image"')


AS_PEOPLE_SAVE_IT = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "joined files with marks": lambda text: text.replace('{"image"', '\ufeff{"image"'),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n\n"),
    "no last newline": str.rstrip,
    "accents apart": lambda text: unicodedata.normalize("NFD", text),
    "accents escaped": lambda text: text.replace("é", "\\u00e9").replace("â", "\\u00e2"),
    "Windows separators": lambda text: text.replace("my photos/", ".\\\\my photos\\\\"),
    "spaces around values": lambda text: text.replace(': "', ': " ').replace('",', ' ",'),
    "spaces in a name": lambda text: text.replace("pick up", "pick \u00a0up"),
    "indented": lambda text: text.replace('{"image"', '  {"image"'),
    "numbers as text": lambda text: text.replace("[2, 4,", '["2", 4.0,').replace(": 0", ": 0.0"),
    "as predict writes it": with_scores,
    "with notes": lambda text: text.replace('{"', '{"meta": {"images": [], "annotations": 1}, "'),
}


@pytest.mark.parametrize("change", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_reads_as_a_clean_one(change, tmp_path):
    clean = content(read(write(tmp_path, LINES)))
    text = (tmp_path / "labels.jsonl").read_text(encoding="utf-8")
    assert change(text) != text
    (tmp_path / "saved.jsonl").write_bytes(change(text).encode())
    assert content(read(settings_for(tmp_path / "saved.jsonl"))) == clean


def second(**keys):
    return json.dumps(line("b.jpg", **keys))


MISTAKES = [
    (second(cast=[("person", [30, 4, 10, 40])], rows=[]), r"x2 < x1.*\[x, y, width, height\]"),
    (second(cast=[("person", [3, 40, 10, 4])], rows=[]), "y2 < y1"),
    (second(cast=[("person", [0.5, 0.5, 0.2, 1])], rows=[]), "at most 1.*fractions"),
    (second(cast=[("person", [1, 2, "nan", 9])], rows=[]), "Give numbers"),
    (second(cast=[("person", [1, 2, 3])], rows=[]), r"length 4.*instances\[0\].box"),
    (second(cast=[("Person", [1, 2, 8, 9])], rows=[]), r"'Person'.*only in case.*line 1"),
    (second(cast=[(" ", [1, 2, 8, 9])], rows=[]), "cannot be a name"),
    (second(rows=[(0, "Cut", 1)]), r"verb 'Cut' differs only in case from 'cut' \(line 1\)"),
    (second(rows=[(0, "\x1b[2Jcut", 1)]), r"'\\x1b\[2Jcut' cannot be a name"),
    (second(rows=[(0, "cut", 3)]), "target of 'cut' is 3.*3 instances.*from 0"),
    (second(rows=[(0, "cut", 1, -1)]), "instrument of 'cut' is -1.*null"),
    (second(rows=[(0, "cut", 0)]), "both the subject and the target"),
    (second(cast=[*CAST, CAST[0]], rows=[(0, "cut", 1, 3)]), "instrument of 'cut' is a person"),
    (second().replace('"person"', '"person", "crowd": true'), "is a crowd"),
    (second().replace('"person"', '"person", "labelled": false'), "yet has"),
    (second().replace('"target"', '"taget"'), "'taget'.*Did you mean 'target'"),
    (second().replace('"interactions"', '"interaction"'), "Did you mean 'interactions'"),
    (second().replace('"box"', '"bbox"'), "Did you mean 'box'"),
    (second(split="validation"), "'validation'. Write train, val or test"),
    (second(width=64), "both width and height"),
    (second(width=10**5, height=10**5), "pixels are over the limit of 120,000,000"),
    (second(cast=CAST * 334), "1,002 instances are over the limit of 1,000"),
    (second(rows=[(0, "cut", 1)] * 10_001), "10,001 interactions are over the limit of 10,000"),
    (second(meta="x" * 10**6), "limit of 1,000,000 characters"),
    (second()[:-1] + ', "interactions": []}', "the key 'interactions' is repeated"),
    (second().replace('"verb"', '"verb": "eat", "v\\u0065rb"'), "the key 'verb' is repeated"),
    (second()[:-5], "one whole JSON object"),
    (second().replace("b.jpg", "photos\\b.jpg"), "single backslash"),
    (json.dumps(line("clip.mp4", frame=0, time=0.0)), "video clip.mp4.*--frames=DIR"),
    (json.dumps(line("./a.jpg")), "also the photo of line 1"),
]


@pytest.mark.parametrize(("text", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_is_named_with_its_line_and_cause(text, cause, tmp_path):
    settings = write(tmp_path, [line()])
    with (tmp_path / "labels.jsonl").open("a") as file:
        file.write(f"\n{text}\n")
    with pytest.raises(UserError, match=rf"labels\.jsonl, line 3: .*{cause}"):
        read(settings)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused(encoding, tmp_path):
    settings = write(tmp_path, LINES)
    path = tmp_path / "labels.jsonl"
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding)
    with pytest.raises(UserError, match=r"labels\.jsonl.*Save the file as UTF-8"):
        read(settings)


def test_a_file_without_a_box_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no box"):
        read(write(tmp_path, [line(cast=[], rows=[])]))


def test_photos_that_are_missing_unreadable_or_odd_are_named(tmp_path):
    lines = [line("a.jpg"), line("gone.jpg"), line("empty.jpg"), line("none.jpg", [], [])]
    lines.append(line("small.jpg", [("person", [10, 10, 200, 100])], []))
    settings = write(tmp_path, lines)
    (tmp_path / "gone.jpg").unlink()
    (tmp_path / "empty.jpg").write_bytes(b"")
    split = read(settings)
    assert [scene.id for scene in split.scenes] == ["a.jpg", "none.jpg", "small.jpg"]
    assert split.dropped[MISSING_PHOTOS] == [f"{tmp_path / 'gone.jpg'} (line 2)"]
    assert "empty.jpg" in split.dropped[UNREADABLE_PHOTOS][0]
    assert split.dropped[FAR_OUTSIDE] == [f"{tmp_path / 'small.jpg'} (line 5)"]


def test_data_photos_is_the_cure_for_a_file_that_was_moved(tmp_path):
    clean = content(read(write(tmp_path, LINES)))
    (tmp_path / "elsewhere").mkdir()
    moved = (tmp_path / "labels.jsonl").rename(tmp_path / "elsewhere/labels.jsonl")
    with pytest.raises(UserError, match=r"no photo .*café\.jpg.*data\.photos"):
        read(settings_for(moved))
    assert content(read(settings_for(moved, photos=str(tmp_path)))) == clean


def test_every_subject_is_labelled_unless_the_file_says_that_it_is_not(tmp_path):
    people = [("person", [1, 2, 8, 9])] * 4
    some = line("a.jpg", people, [(0, "stand")])
    some["instances"][2]["labelled"] = False
    some["instances"][3]["crowd"] = True
    lines = [some, line("b.jpg", people[:1], []), line("c.jpg", people[:1], interactions=None)]
    split = read(write(tmp_path, lines))
    labelled = [scene.labelled.tolist() for scene in split.scenes]
    assert labelled == [[True, True, False, False], [True], [False]]
    assert split.dropped == {BOXES_ONLY: [f"{tmp_path / 'c.jpg'} (line 3)"]}


def test_predictions_may_have_more_interactions_than_labels(tmp_path):
    write(tmp_path, [line(rows=[(0, "cut", 1, 2)] * 20_000)])
    assert (tmp_path / "labels.jsonl").stat().st_size > 10**6
    [entry] = read_lines(tmp_path / "labels.jsonl", tmp_path)
    assert len(entry.line.interactions) == 20_000
