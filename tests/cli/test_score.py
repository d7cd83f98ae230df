import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from data_pipelines.errors import UserError
from diabolo_jax.main import dispatch

H2O = "data/mini/h2o/annotations/initial_annotations/test_vcoco"


def run(rows, instances, interactions, scenario, result):
    labels = [f"--instances={instances}", f"--interactions={interactions}"]
    return scored(rows, *labels, f"--scenario={scenario}", result=result)


def scored(rows, *flags, result=None):
    result = result or Path(tempfile.mkdtemp(dir=rows.parent), "scores.json")
    dispatch(["score", str(rows), *flags, f"--json={result}"])
    return json.loads(result.read_text())


def means(result):
    return [result[metric]["mean"] for metric in ("agent", "role1", "role2")]


def write_lines(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def assert_official(shared, folder, labels, flags, scenario, expected):
    rows, result = folder / "rows.pkl", folder / "scores.json"
    subprocess.run(
        [sys.executable, shared / "tools/make_predictions.py", *labels, rows, *flags], check=True
    )
    ours = run(rows, *labels, scenario, result)
    for metric, official in expected.items():
        assert ours[metric]["mean"] == pytest.approx(official["mean"], abs=0.01)
        for each in ours[metric]["per_class"].values():
            low, high = each.pop("interval") or (0, 100)
            assert low <= each["ap"] <= high
        assert ours[metric]["per_class"] == {
            name: pytest.approx(each, abs=0.01) for name, each in official["per_class"].items()
        }


def test_vcoco_scores_are_the_official_ones(shared, tmp_path):
    labels = [shared / f"data/vcoco_labels/{name}_test.json" for name in ("instances", "vcoco")]
    expected = json.loads((shared / "expected/vcoco_seed0.json").read_text())
    assert_official(shared, tmp_path, labels, [], "original", expected)


@pytest.mark.parametrize("scenario", ["original", "objectness"])
def test_h2o_scores_are_the_official_ones(shared, tmp_path, scenario):
    labels = [shared / H2O / f"{name}_test.json" for name in ("instances", "interactions")]
    expected = json.loads((shared / "expected/h2o_seed0.json").read_text())[scenario]
    assert_official(shared, tmp_path, labels, ["--multi"], scenario, expected)


@pytest.fixture
def inputs(tmp_path):
    """The rows, instances and interactions of one photo, in which a person holds a cup."""
    box = {"image_id": 5, "area": 400, "iscrowd": 0}
    row = {"image_id": 5, "person_box": [0, 0, 19, 19], "hold_agent": 0.5}
    verb = {"action_name": "hold", "role_name": ["agent", "obj"], "role_object_id": [1, 2]}
    files = {
        "rows.json": [row | {"hold_obj": [30, 0, 49, 19, 0.5]}],
        "instances.json": {
            "images": [{"id": 5, "file_name": "5.jpg", "width": 64, "height": 64}],
            "categories": [{"id": 1, "name": "person"}, {"id": 47, "name": "cup"}],
            "annotations": [
                box | {"id": 1, "category_id": 1, "bbox": [0, 0, 20, 20]},
                box | {"id": 2, "category_id": 47, "bbox": [30, 0, 20, 20]},
            ],
        },
        "interactions.json": [verb | {"image_id": [5], "ann_id": [1], "label": [1]}],
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    return [tmp_path / name for name in files]


def test_scores_are_printed_and_saved(inputs, tmp_path, capsys):
    run(*inputs, "original", tmp_path / "new/scores.json")
    saved = json.loads((tmp_path / "new/scores.json").read_text())
    expected = {"ap": 100, "interval": None, "positives": 1}
    assert saved["role1"]["per_class"] == {"hold_obj": expected}
    assert "100.00" in capsys.readouterr().out


@pytest.mark.parametrize("which", range(3))
def test_an_input_is_never_overwritten(inputs, tmp_path, which):
    before = inputs[which].read_bytes()
    (tmp_path / "link").symlink_to(inputs[which])
    with pytest.raises(UserError, match="would overwrite the input"):
        run(*inputs, "original", tmp_path / "link")
    assert inputs[which].read_bytes() == before


def test_ties_are_reported_only_where_they_could_move_a_mean(inputs, tmp_path, capsys):
    assert "tie_range" not in run(*inputs, "original", None)["role1"]
    assert "are tied" not in capsys.readouterr().out
    (row,) = json.loads(inputs[0].read_text())
    inputs[0].write_text(json.dumps([row, row | {"hold_obj": [30, 30, 49, 50, 0.5]}]))
    assert run(*inputs, "original", None)["role1"]["tie_range"] == [50, 100]
    assert "50.00 in Role AP, scenario 1; 50.00 in Role AP, scenario 2." in capsys.readouterr().out


def test_rows_with_widths_and_heights_are_refused(inputs):
    (row,) = json.loads(inputs[0].read_text())
    inputs[0].write_text(json.dumps([row | {"hold_obj": [30, 0, 20, 20, 0.5]}]))
    with pytest.raises(UserError, match=r"rows.json: the target boxes.*\[x, y, width, height\]"):
        run(*inputs, "original", None)


@pytest.fixture
def release(inputs, tmp_path):
    """COCO's 2017 layout without any photo. V-COCO's test photo lies in its training part."""
    _, instances, interactions = (path.read_text() for path in inputs)
    none = json.loads(instances) | {"images": [], "annotations": []}
    for name, text in {
        "coco/annotations/instances_train2017.json": instances,
        "coco/annotations/instances_val2017.json": json.dumps(none),
        "v-coco/data/vcoco/vcoco_test.json": interactions,
        "v-coco/data/splits/vcoco_test.ids": "5",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return f"--config.data.root={tmp_path}"


def test_a_release_is_scored_without_its_photos(inputs, release):
    assert means(scored(inputs[0], release)) == [100] * 3


@pytest.mark.parametrize("name", ["000000000005.jpg", "a/COCO_val2014_000000000005.jpg"])
def test_lines_name_a_photo_as_coco_does(release, tmp_path, name, capsys):
    boxes = [{"box": [0, 0, 20, 20], "label": "person"}, {"box": [30, 0, 50, 20], "label": "cup"}]
    verbs = [{"subject": 0, "verb": verb, "target": 1, "score": 0.4} for verb in ("hold", "spin")]
    line = {"image": name, "instances": boxes, "interactions": verbs}
    lines = write_lines(tmp_path / "found.json", [line, line | {"image": "frame_5.jpg"}])
    assert means(scored(lines, release)) == [100] * 3
    printed = capsys.readouterr().out
    assert "--threshold=0" in printed and "'spin'" in printed and "another photo: 1." in printed


@pytest.fixture
def own(tmp_path):
    """Photos of one name, with several targets, an instrument, and verbs without a target."""
    names = ["person", "cake", "cake", "knife", "person"]
    done = [(0, "cut", 1, 3), (0, "cut", 2, None), (4, "cut", None, None), (4, "smile", None, None)]
    keys = ("subject", "verb", "target", "instrument")
    lines = []
    for photo in range(4):
        (tmp_path / str(photo)).mkdir()
        Image.new("RGB", (128, 96), photo).save(tmp_path / f"{photo}/a.png")
        boxes = [[20 * n, 20 * photo, 20 * n + 16, 20 * photo + 18] for n in range(5)]
        instances = [{"box": box, "label": name} for box, name in zip(boxes, names, strict=True)]
        interactions = [dict(zip(keys, each, strict=True)) for each in done]
        line = {"image": f"{photo}/a.png", "instances": instances, "interactions": interactions}
        lines.append(line | {"split": "train" if photo else "val"})
    return lines, f"--config.data.labels={write_lines(tmp_path / 'labels.jsonl', lines)}"


@pytest.mark.parametrize(("flags", "photos"), [([], 1), (["--config.data.eval_split=all"], 4)])
def test_true_labels_read_back_score_100(own, tmp_path, flags, photos):
    lines, labels = own
    moved = [line | {"image": f"../{line['image']}"} for line in lines[::-1]]
    result = scored(write_lines(tmp_path / "out/found.jsonl", moved), labels, *flags)
    assert (means(result), result["photos"]) == ([100] * 3, photos)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{"image": "1/a.png"}], "another split"),
        ([{}, {"image": "1/../0/a.png"}], "line 2: line 1 is about the same photo"),
        ([{"width": 64, "height": 48}], "another scale"),
        ([{"interactions": [{"subject": 0, "verb": "Cut"}]}], "has the verbs 'Cut'"),
        ([{"interactions": [{"subject": 0, "verb": "cut", "score": "high"}]}], "Give a number"),
    ],
)
def test_faulty_lines_are_named(own, tmp_path, changes, message):
    (line, *_), labels = own
    lines = write_lines(tmp_path / "found.jsonl", [line | change for change in changes])
    with pytest.raises(UserError, match=message):
        scored(lines, labels)


def test_compare_reads_lines(own, tmp_path):
    lines, labels = own
    files = [write_lines(tmp_path / f"{count}.jsonl", lines[:count]) for count in (1, 4)]
    flags = [labels, "--config.data.eval_split=all", f"--json={tmp_path}/result.json"]
    dispatch(["compare", *map(str, files), *flags])
    assert json.loads((tmp_path / "result.json").read_text())["role1"]["mean"]["difference"] == 75


def test_scoring_imports_no_large_library():
    large = "{'jax', 'tensorflow', 'pycocotools', 'ml_collections', 'jinja2'}"
    code = f"import sys, diabolo_jax.cli.score; print({large} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
