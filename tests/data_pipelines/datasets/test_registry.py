"""A dataset that a config file brings, and that no code tests for a dataset's name."""

import json
import os
import re
from pathlib import Path

import pytest
from PIL import Image

from data_pipelines import datasets
from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from diabolo_jax import Detector
from diabolo_jax.config import read_settings
from diabolo_jax.main import main

CONFIG = """
import json

from data_pipelines.datasets import DATASETS, Dataset
from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Category, Taxonomy, Verb
from diabolo_jax.config import load_config


@DATASETS.register("cups")
class Cups(Dataset):
    taxonomy = Taxonomy("cups", ("person", "cup"), (1, 2), (Verb("hold", Category("hands"), ("obj",)),))

    def scenes(self, settings, split):
        for name, row in json.loads((settings.root_folder / f"{split}.json").read_text()).items():
            photo = settings.root_folder / name
            yield Scene.of(name, photo, row["size"], row["boxes"], row["classes"], row["verbs"])


def get_config():
    config = load_config("demo")
    config.data.dataset = "cups"
    config.data.batch_coco = 0
    return config
"""  # noqa: E501
ROW = {
    "size": [64, 48],
    "boxes": [[2, 2, 30, 46], [32, 10, 60, 40]],
    "classes": [0, 1],
    "verbs": [[0, 0, 1, -1]],
}


@pytest.fixture
def cups(tmp_path, monkeypatch):
    monkeypatch.setattr(DATASETS, "_added", {})
    monkeypatch.chdir(tmp_path)
    Path("cups.py").write_text(CONFIG)
    Path("data").mkdir()
    for split, colour in {"train": "red", "test": "blue"}.items():
        Image.new("RGB", (64, 48), colour).save(f"data/{colour}.png")
        Path(f"data/{split}.json").write_text(json.dumps({f"{colour}.png": ROW}))
    return read_settings("cups.py", {}).data


@pytest.mark.slow
def test_it_trains_and_its_model_needs_its_code_only_to_be_scored(cups, capsys):
    flags = ["--config.train.steps=1", "--config.data.batch_interactions=1"]
    assert main(["train", "--config=cups.py", "--workdir=run", *flags]) == 0
    assert main(["evaluate", "run", "--json=scores.json"]) == 0
    assert json.loads(Path("scores.json").read_text())["photos"] == 1

    DATASETS._added.clear()
    assert main(["export", "run", "exported"]) == 0
    assert (
        json.loads(Path("exported/model.json").read_text())["settings"]["data"]["dataset"] == "cups"
    )
    assert Detector.load("exported").taxonomy.classes == ("person", "cup")
    assert main(["predict", "exported", "data/blue.png"]) == 0
    assert main(["evaluate", "run"]) == 1
    assert "not 'cups'. For one of your own, import the code" in capsys.readouterr().err


def test_its_scenes_are_read_by_split(cups):
    (scene,) = datasets.find(cups, "evaluation").read().scenes
    assert (scene.id, scene.labelled.tolist()) == ("blue.png", [True, False])
    assert scene.areas.tolist() == [28 * 44, 28 * 30]
    assert datasets.find(cups, "interactions").read().scenes[0].id == "red.png"


def test_its_records_go_stale_with_a_label_or_a_photo(cups):
    def state():
        return datasets.find(cups, "interactions").state()

    states = {state(), state()}
    Path("data/train.json").write_text(json.dumps({"red.png": ROW | {"verbs": []}}))
    states.add(state())
    os.utime("data/red.png", (1, 1))
    assert len(states | {state()}) == 3


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"classes": [0]}, "not one class for each box"),
        ({"classes": [1, 2]}, "a class out of range"),
        ({"verbs": [[0, 1, 1, -1]]}, "a verb out of range"),
        ({"verbs": [[-1, 0, 1, -1]]}, "a subject out of range"),
        ({"verbs": [[0, 0, 2, -1]]}, "a target or instrument out of range"),
    ],
)
def test_an_index_out_of_range_is_refused(cups, change, fault):
    Path("data/test.json").write_text(json.dumps({"blue.png": ROW | change}))
    with pytest.raises(UserError, match=f"'blue.png' has {fault}"):
        datasets.find(cups, "evaluation").read()


@pytest.mark.parametrize("name", ["coco", "own-cups", "../cups"])
def test_a_name_that_could_be_mistaken_is_refused(name):
    with pytest.raises(UserError, match=re.escape(name)):
        DATASETS.register(name)


def test_no_file_outside_a_datasets_module_tests_for_its_name():
    top, names = Path(datasets.__file__).parents[2], "|".join(DATASETS.built_in)
    name = rf"""["']({names})\b"""
    compared = re.compile(
        rf"(dataset|\.name)\b\W*(==|!=|in\b|not in\b|startswith).*{name}|{name}.\s*[=!]=.*dataset"
    )
    found = [
        f"{path}: {line}"
        for package in ("data_pipelines", "diabolo_jax", "benchmarks")
        for path in (top / package).rglob("*")
        if path.suffix in (".py", ".jinja", ".html")
        for line in path.read_text().splitlines()
        if compared.search(line)
    ]
    assert not found
