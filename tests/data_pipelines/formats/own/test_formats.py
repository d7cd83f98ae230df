import json
from dataclasses import replace

import pytest

from data_pipelines.errors import UserError
from data_pipelines.formats.own import label_file
from data_pipelines.formats.own.formats import FORMATS
from data_pipelines.formats.own.label_file import LabelFile
from tests.data_pipelines.own_labels import line, read, settings_for, write

OTHERS = {
    "odgt": '{"file_name": "a.jpg", "gtboxes": [], "hoi": []}\n' * 2,
    "CSV": "image,label,x1,y1,x2,y2\na.jpg,cup,1,2,3,4\n",
    "VOC": "<annotation><filename>a.jpg</filename></annotation>",
    "YOLO": "0 0.5 0.5 0.2 0.2\n",
    "LabelMe": json.dumps({"version": "5", "shapes": [], "imagePath": "a.jpg"}, indent=2),
    "JSON-MIN": '[{"id": 1, "image": "a.jpg", "label": []}]',
    "CreateML": '[{"image": "a.jpg", "annotations": []}]',
    "lines in a list": json.dumps([line()]),
    "zip": "PK\x03\x04\x00",
}


@pytest.mark.parametrize("name", OTHERS)
def test_another_format_is_answered_with_those_that_are_read(tmp_path, name):
    (tmp_path / "labels").write_text(OTHERS[name])
    with pytest.raises(UserError, match="unknown format") as error:
        read(settings_for(tmp_path / "labels"))
    assert FORMATS in str(error.value)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('{"images": [], "annotations": [], "annotations": []}', "annotations"),
        ('[{"data": {"image": "a.jpg", "image": "b.jpg"}}]', "image"),
    ],
)
def test_an_export_with_a_repeated_key_is_refused(tmp_path, text, key):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError, match=rf"a\.json: the key '{key}' is repeated"):
        read(settings_for(tmp_path / "a.json"))


def test_a_taxonomy_with_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "t.json").write_text('{"verbs": {"cut": ["target"], "cut": []}}')
    with pytest.raises(UserError, match=r"t\.json: the key 'cut' is repeated"):
        read(write(tmp_path, [line()], taxonomy=str(tmp_path / "t.json")))


def test_a_file_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    parsed, parse = [], label_file.read_entries
    monkeypatch.setattr(label_file, "read_entries", lambda *a: parsed.append(a) or parse(*a))
    settings = write(tmp_path, [line("a.jpg")])
    by_names = replace(settings, eval_split="val", split_rule="names")
    assert LabelFile(by_names).read("train").scenes
    assert (LabelFile(settings).entries[0].line.split, len(parsed)) == (None, 1)
    assert LabelFile(write(tmp_path, [line("b.jpg")])).entries[0].photo.name == "b.jpg"
