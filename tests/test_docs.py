"""The manual's links, paths and names exist, and the examples of extending.md run."""

import re
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

from data_pipelines import datasets
from data_pipelines.datasets import DATASETS
from data_pipelines.training_labels import to_labels
from diabolo_jax.config import read_settings
from diabolo_jax.main import main
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.registry import DETECTORS, HEADS

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *sorted(TOP.glob("docs/*.md"))]
ROOTS = [TOP, TOP / "diabolo_jax"]
"""Where the manual's paths start."""
EXTENDING = (TOP / "docs/extending.md").read_text()

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find(path):
    return next((root / path for root in ROOTS if (root / path).exists()), None)


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_every_path_exists(page):
    text = page.read_text()
    folders = "benchmarks|configs|data_pipelines|diabolo_jax|docs|launch|tests"
    paths = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*[\w/]", text)
    paths += re.findall(r"`(\w+/[\w/]+\.py)`", text)
    assert [path for path in paths if "/N" not in path and not find(path)] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(TOP)})" not in readme] == []


def test_each_name_is_where_the_architecture_says():
    page = (TOP / "docs/architecture.md").read_text()
    rows = re.findall(r"\| `(\S+\.py)` \| (`.*`) \|$", page, re.MULTILINE)
    assert rows
    for path, names in rows:
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def|class) {name}\b|\n{name} =", find(path).read_text()), name


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", EXTENDING, re.DOTALL)


def forget_the_example():
    for registry in (DATASETS, DETECTORS, HEADS):
        registry._added.clear()
    sys.modules.pop("mine", None)


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The page's files in the current folder, and the settings that its config gives."""
    for registry in (DATASETS, DETECTORS, HEADS):
        monkeypatch.setattr(registry, "_added", {})
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text("\n".join(blocks("python")[:-1]))
    Path("module.py").write_text(blocks("python")[-1])
    Path("data").mkdir()
    for split, name, colour in (("train", "b.jpg", "red"), ("test", "a.jpg", "blue")):
        Image.new("RGB", (64, 48), colour).save(f"data/{name}")
        Path(f"data/{split}.json").write_text(blocks("json")[0].replace("a.jpg", name))
    yield read_settings("mine.py", {})
    forget_the_example()


@pytest.mark.parametrize(("detector", "head"), [("grid", "learned"), ("tiny", "attention")])
def test_the_examples_give_losses_and_predictions(example, detector, head):
    settings = replace(example, model=replace(example.model, detector=detector, pairing=head))
    split = datasets.find(settings.data, "interactions").read()
    labels = to_labels(split.scenes[0], split.taxonomy, settings.data)
    labels = jax.tree.map(lambda each: np.asarray(each)[None], labels)
    images = np.random.default_rng(0).integers(256, size=(1, 128, 128, 3), dtype=np.uint8)

    @nnx.jit
    def run(model, images, labels):
        predicted = model(images, labels.extent, settings=settings.predict)
        return model.losses(images, labels, settings, jnp.float32, jax.random.key(0)), predicted

    losses, (detections, triplets) = run(Diabolo(settings.model, split.taxonomy), images, labels)
    assert len(losses) == 4 and all(0 < loss < np.inf for loss in losses.values())
    assert detections.boxes.shape == (1, settings.predict.max_instances, 4)
    assert (triplets.scores >= 0).all()
    assert (triplets.scores[..., 0] <= triplets.agent_scores).all()


@pytest.mark.slow
def test_the_example_trains_and_opens_only_with_its_code(example, capsys):
    def run(line):
        forget_the_example()
        return main(line.split())

    train, export, predict = re.findall(r"^    diabolo (.*)", EXTENDING, re.MULTILINE)
    assert run(f"{train} --config.train.steps=2 --config.data.batch_interactions=1") == 0
    assert "null" not in Path("runs/cups/metrics.jsonl").read_text()
    assert run(export) == 0
    assert run(predict) == 0
    assert '"data/a.jpg"' in capsys.readouterr().out
    assert run(predict.replace("--import=mine.py", "")) == 1
    assert "--import=FILE" in capsys.readouterr().err
    assert runpy.run_path("module.py")["triplets"].agent_scores.shape == (1, 100, 1)
