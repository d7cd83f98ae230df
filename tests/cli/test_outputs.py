"""The guard round every command, with the commands' own work left out."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from diabolo_jax import main as program
from diabolo_jax.files import write_json
from tests.checkpoints.kept import WORKDIR, edited

WRITING = [
    "predict run a.png --output=out.json",
    "evaluate run --json=out.json",
    "evaluate run --rows=out.json",
    "evaluate run --report=out.html",
    "compare run b.json --json=out.json",
    "score b.json --json=out.json",
    "prepare --config=demo --sheet=out.png",
]


@pytest.fixture
def diabolo(tmp_path, monkeypatch, capsys):
    """Runs a command line, whose work is `work`. Returns the message, if it was refused."""
    monkeypatch.chdir(tmp_path)

    def run(line, work=lambda: None):
        command = SimpleNamespace(run=lambda flags: work())
        monkeypatch.setattr(program, "importlib", SimpleNamespace(import_module=lambda _: command))
        status, said = program.main(line.split()), capsys.readouterr().err
        assert status == bool(said)
        return said

    return run


@pytest.mark.parametrize("line", WRITING)
def test_a_file_that_exists_is_replaced_only_on_request(diabolo, line):
    (path := Path(line.rpartition("=")[2])).write_text("corrected")
    assert "add --overwrite" in diabolo(line, pytest.fail)
    assert not diabolo(f"{line} --overwrite", lambda: write_json(path, 1))
    assert path.read_text() == "1\n"


@pytest.mark.parametrize("alias", [None, "symlink_to", "hardlink_to"])
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("evaluate run --json", "labels.json"),
        ("evaluate run --rows", "verbs.json"),
        ("evaluate run --json", "run/model.json"),
        ("evaluate run --config.data.labels=b.json --json", "b.json"),
        ("evaluate run --boxes=a.json --box-photos=b.json --json", "b.json"),
        ("predict run a.png --boxes=yolo --output", "yolo/a.txt"),
        ("compare run b.json --json", "b.json"),
        ("score a.json --instances=b.json --json", "b.json"),
        ("score b.json --json", "b.json"),
    ],
)
def test_an_input_is_never_replaced(diabolo, line, name, alias):
    paths = {"settings.data.labels": "labels.json", "settings.data.taxonomy": "verbs.json"}
    edited(WORKDIR, Path("run"), paths)
    Path("yolo").mkdir()
    Path(name).touch()
    if alias:
        getattr(Path("alias.json"), alias)(name)
    said = diabolo(f"{line}={'alias.json' if alias else name} --overwrite", pytest.fail)
    assert f"would overwrite the input {name}" in said


@pytest.mark.parametrize("name", ["run/checkpoints/1500/model/_METADATA", "data/v-coco/a.json"])
def test_nothing_in_a_checkpoint_or_a_release_is_replaced(diabolo, name):
    shutil.copytree(WORKDIR, "run")
    Path("data/v-coco").mkdir(parents=True)
    Path(name).touch()
    assert "would overwrite the input" in diabolo(f"evaluate run --json={name} --overwrite")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--json=a.json --rows=./a.json", "Two flags name a.json"),
        ("--rows=a.csv", "End it in .json or .pkl"),
        ("--report=a.pdf", "End it in .html"),
        ("--json=. --overwrite", "is a folder"),
        (f"--json={'a' * 300}", "File name too long"),
    ],
)
def test_a_name_that_cannot_serve_is_refused_before_the_work(diabolo, flags, message):
    assert message in diabolo(f"evaluate run {flags}", pytest.fail)


def test_a_second_run_on_one_file_is_refused_and_no_lock_is_left(diabolo):
    Path("link.json").symlink_to("out.json")
    said = []
    diabolo(WRITING[0], lambda: said.append(diabolo("score a --json=link.json --overwrite")))
    assert "Another run is writing link.json" in said[0]
    assert not diabolo(WRITING[0]) and [*Path().iterdir()] == [Path("link.json")]


def test_a_file_that_appears_during_the_work_is_kept(diabolo):
    def work():
        Path("out.json").write_text("theirs")
        write_json(Path("out.json"), "ours")

    assert "out.json: it has appeared meanwhile" in diabolo(WRITING[1], work)
    assert Path("out.json").read_text() == "theirs"


def test_a_closed_pipe_does_not_stop_a_command_from_writing(tmp_path):
    script = """
import sys, types, rich
from diabolo_jax import files
from diabolo_jax import main

def run(flags):
    rich.print("a table")
    print("a warning", file=sys.stderr)
    files.write_json(flags.json, "scores")
    files.write_json(flags.rows, "rows")

sys.modules["diabolo_jax.cli.evaluate"] = types.SimpleNamespace(run=run)
sys.exit(main.main())
"""
    reader, pipe = os.pipe()
    os.close(reader)
    flags = "evaluate", "run", "--json=/dev/stdout", f"--rows={tmp_path / 'rows.json'}"
    status = subprocess.call([sys.executable, "-c", script, *flags], stdout=pipe, stderr=pipe)
    os.close(pipe)
    assert (status, json.loads((tmp_path / "rows.json").read_text())) == (0, "rows")


def test_the_version_is_printed_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "diabolo_jax.main", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"diabolo {version('diabolo-jax')}\n"
    assert not [name for name in ("numpy", "PIL", "filelock") if name in done.stderr]
