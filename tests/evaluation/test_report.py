import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.report import curves, examples, published_results, write_report
from diabolo_jax.evaluation.roles import RoleBenchmark
from diabolo_jax.evaluation.scores import score
from tests.evaluation.cases import (
    CUP,
    HOLD,
    HOLD_OBJ,
    NAN,
    PERSON,
    PLAIN,
    SEVERAL,
    detections,
    predictions,
    random_case,
    scene,
    square,
    true_detections,
)

SCRIPT = "<script>"
HOSTILE = replace(
    SEVERAL,
    classes=("person", SCRIPT),
    verbs=tuple(replace(verb, name=f"{SCRIPT}{verb.name * 9}") for verb in SEVERAL.verbs),
)
METRICS = [{"step": step, "loss": 1 / step, "loss/box": NAN, "loss/pull": 0} for step in (1, 2, 99)]


def report(folder, scenes, rows, taxonomy, metrics=(), boxes="own", found=None):
    predicted, found = predictions(rows, taxonomy), found or true_detections(scenes)
    photo = io.BytesIO()
    Image.new("P", (128, 96)).save(photo, "PNG")
    write_report(
        folder / "report.html",
        title=SCRIPT,
        facts={SCRIPT: SCRIPT},
        scores=score(predicted, scenes, taxonomy, found),
        detections=found,
        photos=lambda indices: dict.fromkeys(indices, photo.getvalue()),
        metrics=metrics,
        detector="d3",
        boxes=boxes,
    )
    return (folder / "report.html").read_text("utf-8")


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def holder(id):
    return scene([PERSON, CUP, PERSON], [(0, HOLD, 1, NONE)], id, labelled=[True, False, False])


def holds(id, person, target, confidence):
    return id, square(person), {}, [(HOLD_OBJ, square(target), confidence)]


@pytest.mark.parametrize("seed", range(4))
def test_the_page_is_whole_and_names_stay_text(tmp_path, seed):
    page = report(tmp_path, *random_case(seed, HOSTILE), HOSTILE, METRICS)
    assert sections(page) == ["scores", "causes", "verbs", "photos", "training", "detection"]
    assert SCRIPT not in page and "&lt;script&gt;hold" in page
    assert all(
        link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="(.*?)"', page)
    )
    assert not re.search(r"\bnan\b", re.sub(r'base64,.*?"', "", page))


def test_a_model_that_finds_nothing(tmp_path):
    page = report(tmp_path, [holder(1)], [], PLAIN, found=detections([]))
    assert "0 of 1 found" in page and "Nothing was predicted" in page


def test_detection_alone(tmp_path):
    page = report(tmp_path, [scene([PERSON, CUP])], [], replace(PLAIN, verbs=()), METRICS[:1])
    assert sections(page) == ["scores", "training", "detection"]


def test_verbs_that_nobody_does(tmp_path):
    page = report(tmp_path, [scene([PERSON, CUP])], [holds(1, 0, 1, 0.5)], PLAIN)
    assert sections(page) == ["scores", "verbs", "detection"]


def test_faint_predictions_are_shown_and_unlabelled_people_are_not_held_against_them():
    rows = [holds(1, 2, 1, 0.9), holds(1, 0, 1, 1e-6), holds(1, 0, 2, 1e-7), holds(2, 0, 2, 0.9)]
    benchmark = RoleBenchmark(predictions(rows), [holder(1), holder(2)], PLAIN)
    (best,), (worst,) = examples.best_and_worst(benchmark)
    assert (best.photo, best.triplets.tolist(), best.hits.tolist()) == (0, [1], [True])
    assert (worst.photo, worst.triplets.tolist(), worst.found.tolist()) == (1, [3], [False])


def test_the_papers_scores_stand_only_beside_their_like(tmp_path):
    taxonomy, scenes = replace(PLAIN, name="vcoco"), [holder(id) for id in range(4946)]
    page = report(tmp_path, scenes, [], taxonomy, boxes="true", found=detections([]))
    assert "<td>80.2<td>66.0" in page and "57.3" not in re.sub("<svg.*</svg>", "", page, flags=re.S)

    scores = score(predictions([]), scenes, taxonomy)
    assert published_results(scores, "own")[0].role == 57.3
    assert "another detector" in published_results(scores, "given")
    assert "cover 45" in published_results(score(predictions([]), scenes[:45], taxonomy), "own")


def test_a_users_own_taxonomy_hears_of_neither_people_nor_the_paper(tmp_path):
    taxonomy = replace(PLAIN, classes=("dog", "ball"), subjects=("dog",))
    scenes = [holder(1), scene([PERSON, PERSON], [(0, HOLD, 1, NONE)], 2)]
    page = report(tmp_path, scenes, [holds(1, 3, 1, 0.5), holds(1, 0, 1, 0.4)], taxonomy)
    assert "No dog was predicted in 1" in page and "dog targets" in page
    assert not re.search("person|people|paper", page, re.I)


def test_the_page_gives_the_margins(tmp_path):
    scenes = [holder(id) for id in range(10)]
    rows = [holds(id, 0, 1 + id % 2, 1 / (1 + id)) for id in range(10)]
    margin = score(predictions(rows), scenes, PLAIN).role1.estimate.margin
    assert f"<small>±{margin:.1f}</small></strong>" in report(tmp_path, scenes, rows, PLAIN)


def test_a_precision_recall_curve_is_the_envelope():
    matches, scores = np.array([0, NONE, NONE, 1]), np.array([4.0, 3, 2, 1])
    ranking = Ranking.of(np.arange(4), scores, np.zeros(4, int), matches, np.zeros(4, int))
    assert curves.precision_recall(ranking) == "M0,0V0H25.0V50H50.0V100"


def test_a_long_run_is_averaged_into_a_short_curve():
    (chart,) = curves.training_charts([{"step": step, "loss": step % 2} for step in range(20_000)])
    assert (chart.low, chart.high, chart.steps) == (0.5, 0.5, (0, 19_999))
    assert chart.path.count("L") < curves.MOST_POINTS


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()


@pytest.mark.slow
def test_no_number_wraps_or_is_cut(tmp_path, page):
    rows = [(id, square(0), {HOLD: 1}, [(HOLD_OBJ, square(1), 1)]) for id in range(6)]
    assert ">100.0<" in report(tmp_path, [holder(id) for id in range(6)], rows, PLAIN, METRICS)
    page.goto((tmp_path / "report.html").as_uri())
    broken = """all => all.filter(each => {
        const range = document.createRange();
        range.selectNode(each.firstChild);
        const overflows = each.clientWidth && each.scrollWidth > each.clientWidth;
        return range.getClientRects().length > 1 || overflows;
    }).map(each => each.outerHTML)"""
    for width in range(320, 1500, 40):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("strong, .key b, td + td").evaluate_all(broken) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.slow
@pytest.mark.parametrize("width", [1360, 360])
def test_the_page_in_a_browser(tmp_path, page, width):
    report(tmp_path, *random_case(0, HOSTILE), HOSTILE, METRICS)
    address, requests, errors = (tmp_path / "report.html").as_uri(), [], []
    page.set_viewport_size({"width": width, "height": 800})
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(address)
    assert page.locator("script").count() == 0
    assert page.locator(".verb h3").first.inner_text() == HOSTILE.verbs[0].name
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    predicted, true = (page.locator(".side > svg").nth(n).bounding_box() for n in (0, 1))
    assert min(predicted["width"], true["width"]) > 280
    assert (predicted["y"] == true["y"]) == (width > 1000)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []
