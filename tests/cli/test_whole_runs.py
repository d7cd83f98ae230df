"""The demo, and the configs that no quick test trains, each as a user would run it."""

import json
import subprocess
import sys

import numpy as np
import pytest

from data_pipelines.datasets.drawn import TAXONOMY, draw_scene
from diabolo_jax import Detector, Result
from diabolo_jax.cli.demo import UNSEEN_SEEDS
from diabolo_jax.visualization.sheet import ground_truth
from tests.labels import plain_iou

pytestmark = pytest.mark.slow

SMALL = ["--config.init=none", "--config.model.detector=tiny", "--config.data.image_size=128"]


def diabolo(*arguments):
    command = [sys.executable, "-m", "diabolo_jax.main", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def in_words(result, truth):
    """Its instances and interactions, with each box named by the true one that it matches."""
    boxes = [np.array([each.box for each in side.instances]) for side in (result, truth)]
    overlaps = plain_iou(boxes[0][:, None], boxes[1])
    names = dict(enumerate(np.where(overlaps.max(1) >= 0.5, overlaps.argmax(1), -1).tolist()))
    return sorted((names[i], each.label) for i, each in enumerate(result.instances)), {
        (names[row.subject], row.verb, names.get(row.target), names.get(row.instrument))
        for row in result.interactions
    }


def test_the_demo_learns_unseen_scenes(tmp_path):
    printed = diabolo("demo", f"--workdir={tmp_path}")
    assert json.loads((tmp_path / "evaluation.json").read_text())["role1"]["mean"] >= 98
    detector = Detector.load(tmp_path)
    for seed in UNSEEN_SEEDS:
        scene = draw_scene(seed)
        truth = Result(None, scene.width, scene.height, *ground_truth(scene, TAXONOMY))
        assert in_words(detector(tmp_path / f"scenes/{seed}.png"), truth) == in_words(truth, truth)
    assert "synthetic scenes" in printed
    assert printed.endswith(f"diabolo evaluate {tmp_path} --boxes=true\n")


def test_h2o_trains_and_its_rows_get_the_same_scores_from_score(shared, tmp_path):
    root, scores = shared / "data/mini", tmp_path / "scores.json"
    batch = ["--config.data.batch_interactions=2", "--config.data.batch_coco=2"]
    flags = [f"--config.data.root={root}", f"--workdir={tmp_path}", "--config.train.steps=4"]
    diabolo("--config=h2o_d3_objectness", *SMALL, *batch, *flags)
    trained = json.loads((tmp_path / "evaluation.json").read_text())
    assert [len(trained[name]["per_class"]) for name in ("agent", "role1")] == [51, 58]
    assert "other" in trained["detection"]["per_class"]

    rows = tmp_path / "rows.pkl"
    diabolo("evaluate", tmp_path, "--boxes=true", f"--rows={rows}", f"--json={scores}")
    evaluated = json.loads(scores.read_text())
    labels = [
        f"--{name}={next(root.glob(f'h2o/**/{name}_test.json'))}"
        for name in ("instances", "interactions")
    ]
    diabolo("score", rows, *labels, "--scenario=objectness", f"--json={scores}", "--overwrite")
    for name in ("agent", "role1", "role2"):
        assert json.loads(scores.read_text())[name]["mean"] == pytest.approx(
            evaluated[name]["mean"]
        )


def test_a_detector_trains_alone_and_starts_a_frozen_run(shared, tmp_path):
    flags = [*SMALL, f"--config.data.root={shared / 'data/mini'}", "--config.train.steps=2"]
    first, second = tmp_path / "detector", tmp_path / "frozen"
    diabolo("--config=coco_d3", *flags, "--config.data.batch_coco=2", f"--workdir={first}")
    flags += [f"--config.init={first}", "--config.data.batch_interactions=2"]
    diabolo("--config=vcoco_d1_frozen", *flags, f"--workdir={second}")
    assert json.loads((first / "evaluation.json").read_text())["agent"]["mean"] is None
    assert str(first) in json.loads((second / "evaluation.json").read_text())["init"]


def test_hico_trains_and_its_results_get_the_same_scores_from_score(shared, tmp_path):
    (tmp_path / "hico").mkdir()
    for name in ("ppdm", "images"):
        (tmp_path / "hico" / name).symlink_to(shared / "data/hico" / name)
    run, found, scores = tmp_path / "run", tmp_path / "found", tmp_path / "scores.json"
    data = {"root": tmp_path, "allow_missing": True, "batch_interactions": 2, "batch_coco": 0}
    flags = [f"--config.data.{key}={value}" for key, value in data.items()]
    flags += ["--config.data.scenario=unseen_verb", "--config.train.steps=2"]
    diabolo("--config=hico_d3", *SMALL, *flags, f"--workdir={run}")
    assert "Unseen" in diabolo("table", run)
    other = "--config.data.scenario=rare_first"
    assert "Not zero-shot" in diabolo(
        "evaluate", run, other, "--boxes=true", f"--rows={found}", f"--json={scores}"
    )
    evaluated = json.loads(scores.read_text())["full"]["per_class"]
    labels = tmp_path / "labels.json"
    photos = {path.name for path in (tmp_path / "hico/images/test2015").iterdir()}
    listed = json.loads((tmp_path / "hico/ppdm/test_hico.json").read_bytes())
    labels.write_text(json.dumps([each for each in listed if each["file_name"] in photos]))
    diabolo("score", found, f"--interactions={labels}", f"--json={scores}", "--overwrite")
    assert json.loads(scores.read_text())["full"]["per_class"] == evaluated
    assert any(each["ap"] for each in evaluated.values())
