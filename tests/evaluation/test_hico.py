import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat, savemat

from data_pipelines.datasets.hico import release
from data_pipelines.datasets.hico.layouts import Pair, Photo
from data_pipelines.datasets.hico.taxonomy import HICO, PAIRS, SCENARIOS
from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.media.photos import encode
from diabolo_jax.cli.score import read_labels, score_file
from diabolo_jax.evaluation import hico_results
from diabolo_jax.evaluation.causes import Cause, Diagnosis
from diabolo_jax.evaluation.comparison import compare
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.report import write_report
from diabolo_jax.evaluation.scores import score
from diabolo_jax.evaluation.summary import notes
from diabolo_jax.evaluation.table import print_comparison, print_scores
from diabolo_jax.main import main
from tests.data_pipelines import hico_labels
from tests.data_pipelines.hico_labels import HORSE, LAYOUTS, PHOTOS, RIDER, TIE

RIDE, WEAR = ("ride", "horse"), ("wear", "tie")
AWAY = [40, 1, 60, 15]


def scenes_of(photos):
    return [
        Photo(hico_labels.name("test", at), (64, 48), [Pair(*x) for x in pairs]).scene()
        for at, pairs in enumerate(photos)
    ]


def predicted(rows):
    """Each is (photo, person, target, class, score), with boxes that count from 1."""
    photos, people, targets, pairs, scores = zip(*rows, strict=True)
    return Predictions(
        [hico_labels.name("test", at) for at in photos],
        np.array(people) - 1.0,
        np.full((len(rows), len(HICO.verbs)), np.nan),
        np.arange(len(rows)),
        np.array([HICO.verb_indices[verb] for verb, _ in pairs]),
        np.array(targets) - 1.0,
        np.array(scores, float),
        np.array([HICO.class_indices[name] for _, name in pairs]),
    )


TRUE_ROWS = [(at, *pair, 0.5) for at, pairs in enumerate(PHOTOS) for pair in pairs]
SCENES = scenes_of(PHOTOS)
LABELS = Split(HICO, SCENES)


def plain_ap(photos, rows):
    """One class's, step by step as the official code goes."""

    def iou(a, b):
        sides = [max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i]) + 1) for i in (0, 1)]
        areas = sum((box[2] - box[0] + 1) * (box[3] - box[1] + 1) for box in (a, b))
        return sides[0] * sides[1] / (areas - sides[0] * sides[1])

    taken, curve, positives = set(), [], sum(map(len, photos))
    for rank, (photo, person, target, *_) in enumerate(sorted(rows, key=lambda x: -x[4]), 1):
        overlaps = [min(iou(person, a), iou(target, b)) for a, b, _ in photos[photo]]
        if max(overlaps, default=0) >= 0.5:
            taken.add((photo, overlaps.index(max(overlaps))))
        curve.append((len(taken), len(taken) / rank))
    best = (max([p for n, p in curve if 10 * n >= t * positives], default=0) for t in range(11))
    return 100 * sum(best) / 11


boxes = st.builds(lambda x, width: [x, 1, x + width, 9], st.integers(1, 5), st.integers(2, 7))
true_pairs = st.lists(st.tuples(boxes, boxes, st.just(RIDE)), max_size=4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(true_pairs, min_size=2, max_size=2).filter(any),
    st.lists(st.tuples(st.integers(0, 1), boxes, boxes), min_size=1, max_size=14),
)
def test_ap_is_that_of_a_plain_loop_and_its_causes_add_up(photos, guesses):
    rows = [(*guess, RIDE, 1 / rank) for rank, guess in enumerate(guesses, 1)]
    scores = score(found := predicted(rows), scenes_of(photos), HICO)
    assert scores.full.mean == pytest.approx(plain_ap(photos, rows))
    seen = DetectedBoxes(
        found.image_ids, found.target_boxes, found.target_classes, found.triplet_scores
    )
    lost = Diagnosis(scores.benchmark, seen).lost_ap(scores.full)
    assert sum(lost.values()) == pytest.approx(100 - scores.full.mean) and min(lost.values()) >= 0


@pytest.mark.parametrize(
    ("row", "label", "cause"),
    [
        ((0, AWAY, HORSE, RIDE), "horse", Cause.SUBJECT_MISSED),
        ((0, RIDER, HORSE, ("ride", "cow")), "cow", Cause.TARGET_MISSED),
        ((0, RIDER, HORSE, ("feed", "horse")), "horse", Cause.WRONG_VERB),
        ((0, RIDER, AWAY, RIDE), "horse", Cause.WRONG_PAIRING),
    ],
)
def test_a_miss_has_its_cause(row, label, cause):
    scores = score(predicted([(*row, 1)]), scenes := scenes_of([PHOTOS[0][:1]]), HICO)
    classes = np.array([HICO.class_indices[label]])
    seen = DetectedBoxes([scenes[0].id], np.array([HORSE]) - 1, classes, np.ones(1))
    assert Diagnosis(scores.benchmark, seen).lost_ap(scores.full)[cause] == 100


@pytest.mark.parametrize("layout", LAYOUTS)
def test_known_object_forgives_only_photos_without_the_object(tmp_path, layout):
    path, found = layout(tmp_path), predicted([*TRUE_ROWS, (1, RIDER, HORSE, RIDE, 0.9)])
    assert "anno.mat" in " ".join(score(found, read_labels(None, path).scenes, HICO).notes)
    hico_labels.write_tags(tmp_path)
    result = score(found, read_labels(None, path).scenes, HICO).to_json()
    assert result["full"]["per_class"]["ride horse"]["ap"] == 50
    assert result["known_object"]["full"]["per_class"]["ride horse"]["ap"] == 100
    assert result["full"]["per_class"]["sit_at dining_table"]["ap"] == 100


def test_a_prediction_on_a_photo_without_labels_is_wrong_and_the_other_rule_is_given():
    scores = score(predicted([*TRUE_ROWS, (3, RIDER, TIE, WEAR, 0.9)]), SCENES, HICO)
    assert scores.full.mean == 87.5 and "official rules" in scores.notes[0]
    assert scores.to_json()["without_unlabelled"]["full"]["mean"] == 100
    assert "left out" in score(predicted(TRUE_ROWS), SCENES, HICO).notes[0]


def test_a_model_that_learned_the_held_out_classes_is_not_zero_shot():
    split, found = SCENARIOS["unseen_verb"], predicted(TRUE_ROWS[1:])
    fair, unfair = (
        score(replace(found, learned=pairs), SCENES, split) for pairs in (split.taught_pairs, PAIRS)
    )
    assert (fair.to_json()["unseen"]["mean"], fair.to_json()["seen"]["mean"]) == (50, 100)
    assert "unseen" not in unfair.to_json()
    assert ["Not zero-shot" in " ".join(notes(each)) for each in (fair, unfair)] == [False, True]
    assert "Unseen" not in compare(fair, unfair).full.other_means


def test_600_classes_stay_readable(tmp_path, capsys):
    scenes = scenes_of(PHOTOS * 6)
    rows = [(row[0] + 4 * copy, *row[1:]) for copy in range(6) for row in TRUE_ROWS]
    a, b = (score(predicted(each), scenes, HICO) for each in (rows[1::2], rows))
    print_scores(a)
    print_comparison(compare(a, b))
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) < 50 and "596 of the 600 classes" in printed
    assert "ride horse 0.00 100.00 +100.00" in " ".join(printed.split())

    seen = DetectedBoxes([scenes[0].id], np.array([HORSE]), np.array([17]), np.ones(1))
    photos = dict.fromkeys(range(24), encode(Image.new("RGB", (64, 48)), "JPEG"))
    about = {"title": "", "facts": {}, "metrics": [], "detector": "d0", "boxes": "own"}
    write_report(tmp_path / "a.html", scores=a, detections=seen, photos=lambda _: photos, **about)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert page.count("<details>") == 80 and "Default mAP is 50.0" in page and "not found" in page


@pytest.fixture
def few_photos(monkeypatch):
    """In place of 9,658, whose 6 million cells take seconds to read."""
    names = [hico_labels.name("test", at) for at in range(5)]
    monkeypatch.setattr(hico_results, "TEST_PHOTOS", names)


@pytest.mark.parametrize("name", ["found.json", "folder"])
def test_true_labels_that_are_written_and_read_back_score_100(tmp_path, few_photos, name):
    hico_results.write(tmp_path / name, predicted(TRUE_ROWS), LABELS)
    assert score_file(tmp_path / name, LABELS).full.mean == 100


def test_mat_files_are_those_of_the_official_code(tmp_path, few_photos):
    hico_results.write(tmp_path, predicted(TRUE_ROWS), LABELS)
    cells = loadmat(horse := tmp_path / "detections_18.mat")["all_boxes"]
    assert cells.shape == (17, 5) and sum(each.size for each in cells.flat) == 18
    assert cells[10, 0].tolist() == [[2, 1, 29, 43, 19, 19, 59, 45, 0.5]]
    with pytest.raises(UserError, match="--overwrite"):
        hico_results.check_output(tmp_path, False)
    savemat(horse, {"all_boxes": cells})
    labels = f"--interactions={hico_labels.write_ppdm(tmp_path)}"
    assert main(["compare", str(tmp_path), str(horse), labels]) == 0
    cells[10, 0] = np.ones((1, 8))
    for content, message in ((cells, r"cell \(11, 1\)"), (cells[1:], "17 classes of horse")):
        savemat(horse, {"all_boxes": content})
        with pytest.raises(UserError, match=message):
            score_file(tmp_path, LABELS)
    horse.unlink()
    with pytest.raises(UserError, match=r"detections_18\.mat"):
        score_file(tmp_path, LABELS)


def line(verb="sit at", label="dining_table", target=1, **keys):
    instances = [{"box": RIDER, "label": "person"}, {"box": HORSE, "label": label}]
    rows = [{"subject": 0, "verb": verb, "target": target}]
    image = rf"images\test2015\{SCENES[2].id}"
    return json.dumps({"image": image, "instances": instances, "interactions": rows} | keys)


def test_lines_may_spell_names_with_spaces_or_underscores(tmp_path):
    (tmp_path / "a").write_text(f"\ufeff{line()}\r\n\r\n", "utf-8")
    assert score_file(tmp_path / "a", LABELS).full.per_class["sit_at dining_table"].ap == 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{line()}\n{line()}", "line 2: line 1 is about the same photo"),
        (line(target=-1), "line 1: a subject or target is not among"),
        (line(width=128, height=96), "another scale"),
        (line(verb="eat"), "no triplet of HICO-DET's classes"),
        (line()[:-1] + ', "interactions": []}', "'interactions' is repeated"),
        (line()[:-9], "line 1: .*truncated"),
        (line(image="other.jpg"), "another split"),
        ('[{"image_id": 1, "person_box": [0, 0, 1, 1]}]', "no target's class"),
    ],
)
def test_faulty_lines_are_refused(tmp_path, text, message):
    (tmp_path / "a").write_text(text)
    with pytest.raises(UserError, match=message):
        score_file(tmp_path / "a", LABELS)


def test_every_ap_is_the_official_codes(shared, tmp_path):
    real, lines = shared / "data/hico", tmp_path / "lines.jsonl"
    maker = shared / "tools/make_hico_predictions.py"
    subprocess.run(
        [sys.executable, maker, real / "json/instances_test2015.json", lines], check=True
    )
    for file in ("official/anno.mat", "ppdm/test_hico.json"):
        (tmp_path / Path(file).name).symlink_to(real / file)
    result = score_file(lines, read_labels(None, tmp_path / "test_hico.json")).to_json()

    def error(expected, ours):
        if isinstance(expected, dict):
            return max(error(value, ours[key]) for key, value in expected.items())
        return abs(expected - ours)

    assert error(json.loads((shared / "expected/hico_seed0.json").read_bytes()), result) < 0.001
    assert result["without_unlabelled"]["photos"] == len(release.UNLABELLED) == 112
