"""The pretrained model and its recipe, with the published weights."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from benchmarks.predict import scenery
from diabolo_jax import Detector, Instance

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def detector():
    return Detector.load("pretrained")


def test_it_finds_nobody_where_there_is_nobody(detector):
    results = detector([Image.new("RGB", (640, 480), "white"), scenery((300, 900), 0)])
    assert [each.interactions for each in results] == [(), ()]


@pytest.mark.parametrize(("score", "verb"), [(0.95, "ride"), (0.8, "sit")])
def test_given_boxes_interact_even_under_detrs_threshold(detector, score, verb):
    boxes = [
        Instance((260, 60, 360, 300), "person", score),
        Instance((150, 170, 480, 440), "horse"),
    ]
    result = detector(Image.new("RGB", (640, 480), "grey"), boxes=boxes)
    assert (0, verb, 1) in {(x.subject, x.verb, x.target) for x in result.interactions}


def test_it_names_the_action_in_real_photos(detector, shared):
    from data_pipelines import datasets
    from diabolo_jax.config import read_settings

    data = read_settings("vcoco_detr", {"data.root": str(shared / "data/mini")}).data
    split = datasets.find(data, "evaluation").read()
    surf = [verb.name for verb in split.taxonomy.verbs].index("surf")
    ids = [scene.id for scene in split.scenes if surf in scene.interactions[:, 1]][:5]
    photos = [next(shared.glob(f"data/mini/coco/**/*{id:012}.jpg")) for id in ids]
    assert sum("surf" in str(each) for each in detector(photos)) >= 4


def test_a_head_trains_on_own_labels_on_two_devices_and_is_exported(tmp_path):
    def run(line):
        two = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
        command = [sys.executable, "-m", "diabolo_jax.main", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=two, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    instances = [
        {"box": [9, 9, 60, 90], "label": "person"},
        {"box": [50, 40, 80, 70], "label": "cup"},
    ]
    row = {"instances": instances, "interactions": [{"subject": 0, "verb": "stir", "target": 1}]}
    for seed in range(6):
        scenery((256, 256), seed).save(tmp_path / f"{seed}.jpg")
    lines = [json.dumps(row | {"image": f"{seed}.jpg"}) for seed in range(6)]
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))

    keys = "data.dataset=own data.labels=labels.jsonl data.eval_split=auto data.image_size=256"
    keys += " train.steps=30 train.warmup_steps=5 train.folds=2"
    flags = " ".join(f"--config.{each}" for each in keys.split())
    assert "Encoding" in run(f"train --config=vcoco_detr --workdir=run {flags}")
    losses = [
        json.loads(x)["loss"] for x in (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    ]
    assert losses[-1] < losses[0]
    assert json.loads((tmp_path / "run/cross_validation.json").read_text())["photos"] == 5
    first = (tmp_path / "run/cross_validation.json").read_text()
    assert "Encoding" not in run(f"train --config=vcoco_detr --workdir=run {flags}")
    assert (tmp_path / "run/cross_validation.json").read_text() == first
    run("export run head")
    assert "facebook/detr-resnet-50" in (tmp_path / "head/README.md").read_text()
