import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from data_pipelines.errors import UserError
from diabolo_jax.config import BUNDLED, read_settings
from diabolo_jax.main import main
from diabolo_jax.settings import Settings, flatten


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("*.py")), ids=lambda path: path.stem)
def test_a_bundled_config_loads_by_name_and_by_path(path):
    assert read_settings(path.stem, {}) == read_settings(str(path), {})


def test_h2o_d3_is_the_papers_recipe():
    settings = read_settings("h2o_d3", {})
    data, train = settings.data, settings.train
    assert (settings.model.detector, settings.init, data.image_size) == ("d3", "coco", 896)
    assert (data.batch_interactions, data.batch_coco, train.learning_rate) == (24, 24, 0.016)


def test_flags_take_the_type_of_their_key():
    flags = {
        "train.freeze": "True",
        "train.learning_rate": "1e-3",
        "data.root": "2017",
        "seed": "3",
    }
    settings = read_settings("vcoco_d3", flags)
    assert (settings.train.freeze, settings.train.learning_rate) == (True, 1e-3)
    assert (settings.data.root, settings.seed) == ("2017", 3)


def test_a_config_file_with_a_mistake_is_named(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text((BUNDLED / "demo.py").read_text().replace("train.steps", "train.stepz"))
    with pytest.raises(UserError, match=r"mine\.py(.|\n)*stepz"):
        read_settings(str(path), {})


def test_the_manual_describes_every_key():
    page = (Path(__file__).parents[1] / "docs/configuration.md").read_text()
    assert [key for key in flatten(asdict(Settings())) if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config=vcoco_d3 --config.train.step=3", "Did you mean train.steps"),
        ("--config=vcoco_d3 --config.steps=3", "Did you mean train.steps"),
        ("--config=vcoco_d3 --config.train.steps=many", "train.steps must be a whole number"),
        ("--config=vcoco_d3 --config.train.steps=0", "train.steps must be above 0"),
        ("--config=vcoco_d3 --config.train.steps", "needs a value"),
        ("--config=vcoco_d3 --config.model.detector=detr", "goes with model.detector=detr"),
        ("--config=vcoco_d3 --config.train.folds=3", "need cached features"),
        ("--config=vcoco_detr --config.init=pretrained", "brings its own lexicon"),
        ("--config=vcoco_detr --config.train.folds=1", "2 or more"),
        ("--config=vcoco_detr --config.model.pairing=embedding", "only a learned head trains"),
        ("--config=vcoco_d3 --config.train.learning_rate=nan", "must be above 0"),
        ("--config=vcoco_d3 --config.model.detector=d9", "one of d0, d1"),
        ("--config=vcoco_d3 --config.data.image_size=300", "a multiple of 128"),
        ("--config=vcoco_d9", "no config vcoco_d9.*vcoco_d3"),
        ("--config=h2o_d3", "H2O"),
        ("--config=vcoco_d3 --config.data.batch_interactions=0", "go together"),
        ("--config=vcoco_d3 --config.data.labels=a.jsonl", "reads vcoco. Use --config=custom"),
        ("--config=vcoco_d3 --config.data.eval_split=all", "test or val for vcoco"),
        ("--config=custom", "--config.data.labels=FILE"),
        ("--config=custom --config.data.labels=a.jsonl", "no file .*a.jsonl"),
        ("--config=custom --config.train.steps=-1", "train.steps must be 0 or more"),
        ("train", "required: --config"),
        ("trian", "invalid choice"),
        ("evaluate nowhere", "nowhere holds no model"),
        ("evaluate nowhere --config.model.detector=d1", "settled in training"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(
    arguments, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [[], ["--config=h2o_d3"], ["demo", "--config.sed=1"]])
def test_help_absent_data_and_mistakes_wait_for_no_heavy_import(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "diabolo_jax.main", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stderr
    assert "argparse" in imports
    assert not re.search(r"\| +(jax|tensorflow)\n", imports)
