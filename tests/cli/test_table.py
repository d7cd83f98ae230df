import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from diabolo_jax.checkpoints.metadata import read_metadata, write_metadata
from diabolo_jax.evaluation import hico_results
from diabolo_jax.main import main
from tests.data_pipelines import hico_labels
from tests.evaluation.test_hico import LABELS, TRUE_ROWS, predicted

METADATA = read_metadata(Path(__file__).parents[1] / "checkpoints/formats/2/workdir")


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed, init, ap in (
        ("d3-seed0", 0, "coco", 50),
        ("d3-seed1", 1, "coco", 52),
        ("d3-seed2", 2, "coco", 57),
        ("scratch_a", 0, "none", 40),
    ):
        (folder := Path("runs", name)).mkdir(parents=True)
        settings = replace(METADATA.settings, seed=seed, init=init)
        write_metadata(folder, replace(METADATA, settings=settings))
        scores = {"photos": 9, "boxes": "own", "role1": {"mean": ap}, "agent": {"mean": None}}
        (folder / "evaluation.json").write_text(json.dumps(scores))
    Path("true.json").write_text(json.dumps(scores | {"boxes": "true"}))


def table(capsys, *arguments):
    code = main(["table", *arguments])
    printed = capsys.readouterr()
    return printed.err if code else printed.out


def test_seeds_share_a_row(capsys):
    assert table(capsys, "runs/*") == (
        "| Model      | Runs |    Role AP 1 |\n"
        "| ---------- | ---- | -----------: |\n"
        "| d3         | 3    | 53.00 ± 3.61 |\n"
        "| scratch\\_a | 1    |        40.00 |\n"
    )


def test_names_stay_text_and_what_differs_gets_a_column(capsys):
    arguments = "@A&B_1=runs/d3-seed[01]", "true.json"
    assert list(csv.reader(table(capsys, *arguments, "--format=csv").splitlines())) == [
        ["Model", "Runs", "Boxes", "Role AP 1", "Role AP 1 SD"],
        ["'@A&B_1", "2", "own", "51.0000", "1.4142"],
        ["true", "1", "true", "40.0000", ""],
    ]
    latex = table(capsys, *arguments, "--format=latex").splitlines()
    assert latex[0] == r"\begin{tabular}{lllr}"
    assert " ".join(latex[4].split()) == r"@A\&B\_1 & 2 & own & 51.00 $\pm$ 1.41 \\"


def test_predictions_are_scored(capsys, tmp_path):
    for name, rows in (("a.json", TRUE_ROWS), ("b.json", TRUE_ROWS[1:])):
        hico_results.write(Path(name), predicted(rows), LABELS)
    assert "read as predictions" in table(capsys, "a.json")
    labels = f"--interactions={hico_labels.write_lists(tmp_path)}"
    assert "| ours  | 2    | 87.50 ± 17.68 |" in table(capsys, "ours=a.json", "ours=b.json", labels)


def test_what_would_give_a_wrong_mean_is_refused(capsys):
    assert "differ in their boxes" in table(capsys, "x=runs/scratch_a", "x=true.json")
    assert "twice" in table(capsys, "x=true.json", "x=./true.json")
    assert "There is no runs/d4" in table(capsys, "runs/d4")
    assert "Drop them" in table(capsys, "true.json", "--scenario=rare_first")
    shutil.copytree("runs/d3-seed0", "runs/copy")
    assert "same seed" in table(capsys, "runs/*")
    Path("runs/copy/metrics.jsonl").write_text('{"step": 1}\n')
    assert "no final scores" in table(capsys, "runs/copy")
