"""Another benchmark needs only its matching, its classes and its way of taking AP."""

import copy
import json
from dataclasses import replace

import numpy as np
import pytest

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.benchmark import Benchmark, ClassScore, Metric
from diabolo_jax.evaluation.comparison import compare
from diabolo_jax.evaluation.lines import read_predicted_lines
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.report import write_report
from diabolo_jax.evaluation.scores import score
from diabolo_jax.evaluation.table import print_comparison, print_scores
from tests.evaluation.cases import (
    CUP,
    HOLD,
    HOLD_OBJ,
    PERSON,
    PLAIN,
    predictions,
    scene,
    square,
    true_detections,
)

SCENES = [scene([PERSON, CUP], [(0, HOLD, 1, NONE)], id) for id in range(8)]


def eleven_point_area(gains, precisions, positives):
    reached = np.floor(10 * gains.cumsum(axis=0) / positives) + 1
    return 100 * (np.diff(reached, axis=0, prepend=0) * precisions).sum(axis=0) / 11


class HeldCups(Benchmark):
    """A triplet on a cup matches the one positive of its photo."""

    def metrics(self):
        cups = np.flatnonzero(self.predictions.target_classes == CUP)
        scores, photos = self.predictions.triplet_scores[cups], self.photos(cups)
        positives = self.truth.positives.photos
        ranking = Ranking.of(cups, scores, photos, photos, positives, eleven_point_area)
        classes = [ClassScore(self.taxonomy.verbs[HOLD], "cup", ranking, self.resamples)]
        return {"full": Metric("Full mAP", classes, {("rare",): Metric("rare", classes)})}


def finding(cups):
    rows = [(id, square(0), {}, [(HOLD_OBJ, square(1), 1 / (1 + id))]) for id in range(8)]
    classes = np.where(np.arange(8) < cups, CUP, PERSON)
    return score(replace(predictions(rows), target_classes=classes), SCENES, PLAIN, None, HeldCups)


def test_its_metrics_reach_the_json_the_tables_and_the_report(tmp_path, capsys):
    a, b = finding(4), finding(8)
    result = copy.copy(a).to_json()
    assert result.keys() == {"photos", "full"} and not hasattr(a, "role1")
    assert result["full"]["rare"]["mean"] == a.full.mean == pytest.approx(600 / 11)
    assert a.full.estimate.margin > 0
    assert compare(a, b).full.other_means["rare"].difference == pytest.approx(500 / 11)

    print_scores(a)
    print_comparison(compare(a, b))
    printed = " ".join(capsys.readouterr().out.split())
    assert "hold 8 cup 54.55" in printed and "Full mAP 54.55 100.00 +45.45" in printed

    page, boxes = tmp_path / "report.html", true_detections(SCENES)
    about = {"title": "", "facts": {}, "metrics": [], "detector": "d0", "boxes": "own"}
    write_report(page, scores=a, detections=boxes, photos=None, **about)
    assert "<span>Full mAP</span><strong>54.5" in page.read_text("utf-8")


def test_lines_keep_their_targets_classes(tmp_path):
    labels = "person", "cup", "unheard of"
    line = {
        "image": "0",
        "instances": [{"box": square(at), "label": name} for at, name in enumerate(labels)],
        "interactions": [
            {"subject": 0, "verb": "cut", "target": 2, "instrument": 1},
            {"subject": 0, "verb": "hug"},
            {"subject": 0, "verb": "hold", "target": 1},
        ],
    }
    (tmp_path / "lines.jsonl").write_text(json.dumps(line))
    read = read_predicted_lines(tmp_path / "lines.jsonl", SCENES[:1], PLAIN)
    assert read.triplet_roles.tolist() == [0, 1, 2, 3]
    assert read.target_classes.tolist() == [CUP, NONE, CUP, NONE]
