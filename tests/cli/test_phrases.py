"""Phrases and `finetune` through the command, with the published weights."""

import json
import pickle
import shutil

import jax
import numpy as np
import pytest

from diabolo_jax import Detector, UserError
from diabolo_jax.inference import predictor
from diabolo_jax.main import main
from diabolo_jax.models.weights import weights_of
from tests.checkpoints.kept import EXPORT
from tests.training.test_finetune import write_labels

pytestmark = pytest.mark.slow

RIDER = [{"box": [26, 6, 36, 34], "label": "person"}, {"box": [15, 19, 48, 50], "label": "camel"}]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_labels(tmp_path)
    (tmp_path / "boxes.jsonl").write_text(json.dumps({"image": "0.jpg", "instances": RIDER}))

    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


def test_a_phrase_may_name_a_class_of_the_given_boxes(run, tmp_path, monkeypatch):
    (tmp_path / "phrases.txt").write_text("mount: camel\nwash car\n")
    done = run("predict pretrained 0.jpg --find-file=phrases.txt --boxes=boxes.jsonl --threshold=0")
    assert [(x["verb"], x["target"]) for x in json.loads(done.out)["interactions"]] == [
        ("mount", 1)
    ]
    assert "wash car: verb 'wash', target car" in done.err
    assert (
        "class 'lama'" in run("predict pretrained 0.jpg --find=a:lama --boxes=boxes.jsonl", 1).err
    )
    with pytest.raises(UserError, match=r"Nearest: (giraffe|horse|sheep|elephant).*--boxes"):
        Detector.load(find=["mount:camel"])

    monkeypatch.setattr(predictor.Predictor, "lower", lambda *_: pytest.fail("It compiled again."))
    other = pickle.loads(pickle.dumps(Detector.load(find=["pat camel"], classes=["camel"])))
    assert [x.verb for x in other("0.jpg", boxes=RIDER, threshold=0).interactions] == ["pat"]


def test_finetune_scores_every_photo_and_encodes_each_once(run, tmp_path):
    train = "train --config=finetune --config.data.labels=labels.jsonl --config.data.image_size=256"
    train += " --config.train.steps=10"
    said = run(f"{train} --workdir=first").out
    assert "DETR cannot find camel" in said and "Encoding" in said
    scores = json.loads((tmp_path / "first/evaluation.json").read_text())
    assert (scores["photos"], scores["split"]) == (13, "own-train, by cross-validation")
    assert scores["boxes"] == "own, but the labels' for camel"
    assert "wave (3 photos" in (tmp_path / "first/report.html").read_text()

    write_labels(tmp_path, ["test"])
    assert "Encoding" not in run(f"{train} --workdir=second").out
    names = ("evaluation", "cross_validation")
    counts = [json.loads((tmp_path / f"second/{x}.json").read_text())["photos"] for x in names]
    assert counts == [1, 12]


def test_a_detector_of_ones_own_becomes_part_of_the_model(run, tmp_path):
    theirs = Detector.load(shutil.copytree(EXPORT, tmp_path / "mine"))
    subject, *_, thing = sorted(theirs.taxonomy.classes, key=lambda name: name != "person")
    train = "train --config=finetune --config.data.labels=labels.jsonl --config.detector=mine"
    assert "no weights for the detector of camel" in run(f"{train} --workdir=run", 1).err

    text = (tmp_path / "labels.jsonl").read_text()
    for name in ("horse", "cup", "camel"):
        text = text.replace(name, thing)
    (tmp_path / "labels.jsonl").write_text(text)
    run(f"{train} --config.train.steps=10 --config.train.folds=2 --workdir=run")
    run("export run head")
    shutil.rmtree(tmp_path / "mine")
    ours = Detector.load("head")
    assert set(ours.taxonomy.classes) == {subject, thing}
    np.testing.assert_equal(
        *(jax.device_get(weights_of(x.module().detector.backbone)) for x in (ours, theirs))
    )
    assert ours("0.jpg", threshold=0).instances
