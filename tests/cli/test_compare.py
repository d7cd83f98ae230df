import json
import subprocess
import sys
from pathlib import Path

import pytest

from data_pipelines import datasets
from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings
from diabolo_jax.cli import compare
from diabolo_jax.evaluation.rows import write_rows
from diabolo_jax.main import dispatch
from tests.evaluation.cases import predictions

ROOT = Path(__file__).parents[2]
MODEL = str(ROOT / "tests/checkpoints/formats/1/export")
LABELS = "--instances=instances.json --interactions=interactions.json"
PHOTOS = range(1, 41)


def run(line, *more):
    dispatch(["compare", *more, *line.split()])


def rows(found):
    """Right in these photos, and silent on the rest."""
    row = {"person_box": [0, 0, 19, 19], "hold_agent": 0.5, "hold_obj": [30, 0, 49, 19, 0.5]}
    return [row | {"image_id": id} for id in found]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A person holds a cup in every photo. a.json finds a quarter of them, and b.json most."""
    people, cups = list(PHOTOS), [100 + id for id in PHOTOS]
    boxes = [(id, id, 1, 0) for id in people] + [(id, id - 100, 47, 30) for id in cups]
    verb = {"action_name": "hold", "role_name": ["agent", "obj"], "role_object_id": people + cups}
    content = {
        "a.json": rows(PHOTOS[:10]),
        "b.json": rows(PHOTOS[:30]),
        "other.json": rows(range(500, 540)),
        "interactions.json": [verb | {"image_id": people, "ann_id": people, "label": [1] * 40}],
        "instances.json": {
            "images": [{"id": id, "file_name": "", "width": 64, "height": 64} for id in PHOTOS],
            "categories": [{"id": 1, "name": "person"}, {"id": 47, "name": "cup"}],
            "annotations": [
                {"id": id, "image_id": photo, "category_id": label, "bbox": [x, 0, 20, 20]}
                | {"area": 400, "iscrowd": 0}
                for id, photo, label, x in boxes
            ],
        },
    }
    for name, each in content.items():
        (tmp_path / name).write_text(json.dumps(each))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def drawn():
    """Writes rows that find nothing in the drawn scenes."""
    split = datasets.find(DataSettings(dataset="drawn"), "evaluation").read()
    write_rows(Path("none.json"), predictions([], split.taxonomy), split.taxonomy)
    return split


def test_a_comparison_of_rows_is_printed_and_saved(capsys):
    run(f"a.json b.json {LABELS} --json=new/result.json")
    saved = json.loads(Path("new/result.json").read_text())
    mean = saved["role1"]["mean"]
    assert (saved["a"], saved["b"]) == ({"name": "a.json"}, {"name": "b.json"})
    assert (mean["a"], mean["b"], mean["difference"]) == (25, 75, 50)
    assert mean["margin"] == pytest.approx(100 * 1.96 * (0.25 / 40) ** 0.5, rel=0.1)
    assert saved["role1"]["per_class"] == {"hold_obj": mean}
    printed = capsys.readouterr().out
    assert "B is better" in printed and "B: No person was predicted in 10 of" in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.json b.json", "Rows need labels"),
        (f"a.json missing {LABELS}", "There is no missing"),
        (f"a.json other.json {LABELS}", "other.json: .* another split"),
        ("a.json b.json --instances=instances.json", "go together"),
        (f"a.json b.json {LABELS} --boxes=true", "--boxes is for a model"),
        (f"a.json b.json {LABELS} --config.data.root=.", "data.root would change nothing"),
        ("a.json b.json --config.seed=1", "seed would change nothing"),
        ("a.json b.json --config.data.root=. --scenario=objectness", "data.scenario=objectness"),
        ("a.json b.json --config.data.root=nowhere", "nowhere"),
        (f". . {LABELS}", "--interactions labels rows"),
        (f"a.json b.json {LABELS} --json=b.json", "would overwrite"),
        (f"a.json b.json {LABELS} --json=instances.json", "would overwrite"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(UserError, match=message):
        run(line)


def test_rows_take_a_configs_split_without_jax_or_tensorflow(drawn):
    arguments = ["compare", "none.json", "none.json", "--config.data.dataset=drawn"]
    code = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from diabolo_jax.main import main; "
        f"print(main({arguments}), {{'jax', 'tensorflow'}} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert f"cover {len(drawn.scenes):,} photos" in printed and printed.endswith("0 set()\n")


@pytest.mark.slow
def test_a_model_against_rows(drawn, monkeypatch):
    run("--boxes=true --json=result.json", "none.json", MODEL)
    saved = json.loads(Path("result.json").read_text())
    assert (saved["b"]["boxes"], saved["photos"]) == ("true", len(drawn.scenes))
    assert (saved["role1"]["mean"]["a"], saved["role1"]["mean"]["verdict"]) == (0, "B is better")

    monkeypatch.delattr(compare, "evaluator_of")  # What is refused is refused before a model runs.
    with pytest.raises(UserError, match="not scored on the same verbs"):
        run(LABELS, MODEL, "a.json")
