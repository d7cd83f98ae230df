"""`pip install .`, without constraints, on the oldest and newest Python that the package names."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from data_pipelines.datasets.drawn import draw_scene
from data_pipelines.media.photos import decode
from tests.media import write_video

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
NAMED = [each.rpartition(" ")[2] for each in PROJECT["classifiers"] if "Python :: 3." in each]


@pytest.mark.parametrize("version", [NAMED[0], NAMED[-1]])
def test_a_fresh_install_trains_and_reads_a_video(version, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(f"python{version}", "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", CHECKOUT)
    assert PROJECT["version"] in run("env/bin/diabolo", "--version")

    run("env/bin/diabolo", "demo", "--workdir=run", "--config.train.steps=3")
    assert json.loads((tmp_path / "run/evaluation.json").read_text())["step"] == 3

    write_video(tmp_path / "clip.mp4", [decode(draw_scene(seed).image) for seed in range(4)])
    lines = run("env/bin/diabolo", "predict", "run", "clip.mp4", "--draw=drawn").splitlines()
    assert [json.loads(line)["frame"] for line in lines] == [0, 1, 2, 3]
    assert (tmp_path / "drawn/clip.drawn.mp4").stat().st_size
