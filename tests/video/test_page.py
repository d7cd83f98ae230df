"""The drawn video, and its page."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from diabolo_jax.cli.drawing import Drawing
from diabolo_jax.inference.tracking import with_tracks
from diabolo_jax.video.overlay import Overlay
from diabolo_jax.visualization.drawing import PALETTE
from diabolo_jax.visualization.output_folder import OutputFolder
from tests.evaluation.test_report import page  # noqa: F401
from tests.video.scripted import TAXONOMY, cup, frame, person, video

NAME = '<img src=x onerror=alert(1)> #1 "é"?.mp4'
VERB = "</b><script>alert(1)</script>"


def pictures(frames):
    overlay = Overlay(TAXONOMY.subjects)
    results = with_tracks(video(frames), TAXONOMY, lambda event: None, {})
    return [overlay.draw(x.photo(), x.time, x.shot, x.ongoing()) for x in results]


def test_the_picture_holds_still_through_jitter_and_flicker():
    frames = [frame([person(100 + n % 2), cup()], 0.6 + n / 50, 0.9) for n in range(12)]
    frames[7], frames[9] = frame([person(), cup()]), frame([])
    first, *rest = pictures(frames)
    assert all(each == first for each in rest)
    assert first != pictures([frame([person(), cup()])])[0]


def test_a_colour_stays_with_its_person_when_they_change_sides():
    places = [(100 + x, 400 - x) for x in range(0, 301, 20)]
    drawn = pictures([frame([person(a), person(b)], 1) for a, b in places])
    for picture, xs in zip(drawn[::15], places[::15], strict=True):
        assert [picture.getpixel((x + 40, 300)) for x in xs] == [*PALETTE[:2]]


@pytest.fixture
def written(tmp_path):
    """A page with three events, one of which begins at 2 s."""
    verbs = TAXONOMY.verbs[0], replace(TAXONOMY.verbs[1], name=VERB)
    frames = [frame([person(), cup()], n >= 10, 20 <= n < 30 or n >= 45) for n in range(55)]
    drawing = Drawing(OutputFolder(tmp_path, [Path(NAME)]), TAXONOMY.subjects, pytest.fail)
    taxonomy = replace(TAXONOMY, verbs=verbs)
    results = with_tracks(video(frames, name=NAME), taxonomy, drawing.add_event, {})
    assert len([*drawing.of(results)]) == 55
    return tmp_path / NAME.replace(".mp4", ".drawn.html")


def test_the_page_has_a_still_for_each_event_and_no_markup_of_the_users(written):
    text = written.read_text()
    assert text.count("data:image/jpeg;base64,/9j/") == 3
    assert text.count("<script") == 1 and "<img src=x" not in text


@pytest.mark.slow
@pytest.mark.parametrize("width", [1360, 360])
def test_a_click_shows_that_moment_with_the_video_or_without(written, page, width):  # noqa: F811
    requests, errors = [], []
    page.set_viewport_size({"width": width, "height": 800})
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    page.goto(written.as_uri())
    assert page.inner_text("h1") == NAME
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    bar = page.locator(".bar").first
    box, lane = bar.bounding_box(), bar.locator("..").bounding_box()
    shares = np.divide([box["x"] - lane["x"], box["width"]], lane["width"])
    assert shares * 5.4 == pytest.approx([2, 0.9], abs=0.02)
    bar.click()
    page.wait_for_function("(v => v.readyState > 1 && !v.seeking)(document.querySelector('video'))")
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(
        2, abs=0.01
    )
    assert f"person 1 {VERB} cup 2" in page.inner_text("aside p")

    written.with_suffix(".mp4").unlink()
    page.reload()
    page.wait_for_function("document.querySelector('video').error")
    page.locator(".still").last.click()
    assert page.locator("aside img").is_visible()
    assert not errors and all(url.startswith(("file:", "data:")) for url in requests)
