"""`diabolo evaluate` on an export."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from diabolo_jax.cli import evaluate
from diabolo_jax.evaluation import report
from diabolo_jax.main import main
from diabolo_jax.settings import Settings
from tests.checkpoints.kept import EXPORT, SCENE, WORKDIR

KICK = {
    "image": SCENE.name,
    "instances": [
        {"box": [8, 25, 32, 49], "label": "ball"},
        {"box": [37, 53, 75, 103], "label": "person"},
        {"box": [80, 59, 115, 106], "label": "person"},
        {"box": [80, 3, 116, 55], "label": "person"},
        {"box": [50, 26, 76, 52], "label": "ball"},
    ],
    "interactions": [
        {"subject": 1, "verb": "kick", "target": 0},
        {"subject": 2, "verb": "kick", "target": 4},
    ],
}
"""Own labels of the stored scene, with only some of the model's names."""


@pytest.mark.slow
def test_an_export_gets_the_scores_of_its_checkpoint_and_is_left_as_it_was(tmp_path):
    shutil.copytree(WORKDIR, tmp_path / "run")
    shutil.copy(SCENE, tmp_path)
    (tmp_path / "kick.jsonl").write_text(json.dumps(KICK))
    commands = [
        "export run tiny",
        "evaluate run --json=run.json",
        "evaluate tiny --json=tiny.json",
        "evaluate tiny --json=kick.json --config.data.labels=kick.jsonl",
    ]
    script = (
        f"from diabolo_jax.main import main; assert not any(main(c.split()) for c in {commands})"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    scores = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    assert scores["tiny"] == scores["run"]
    assert min(each["role1"]["mean"] for each in scores.values()) > 90
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.html")} == {
        "run/report-test-own-boxes.html",
        "tiny-report-test-own-boxes.html",
        "tiny-report-all-own-boxes.html",
    }


def test_the_default_report_replaces_only_an_earlier_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluation = SimpleNamespace(boxes="own", evaluator=SimpleNamespace(settings=Settings()))
    first = evaluate._report_path("tiny", EXPORT, evaluation)
    first.write_text("<html>My notes")
    second = evaluate._report_path("tiny", EXPORT, evaluation)
    shutil.copy(Path(report.__file__).with_name("templates") / "report.html", second)
    assert first != second == evaluate._report_path("tiny", EXPORT, evaluation)


@pytest.mark.parametrize("name", ["model.safetensors", "labels.json"])
def test_neither_weights_nor_labels_are_overwritten(tmp_path, name, capsys):
    folder = shutil.copytree(EXPORT, tmp_path / "export")
    (folder / "labels.json").touch()
    labels = f"--config.data.labels={folder / 'labels.json'}"
    assert main(["evaluate", str(folder), f"--json={folder / name}", labels]) == 1
    assert "the input" in capsys.readouterr().err
