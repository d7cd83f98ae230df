"""`report.html`: one self-contained page about one evaluation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

import jinja2

from data_pipelines.datasets import DATASETS
from data_pipelines.datasets.base import Published
from diabolo_jax.evaluation import summary
from diabolo_jax.evaluation.causes import Diagnosis
from diabolo_jax.evaluation.predictions import DetectedBoxes
from diabolo_jax.evaluation.report import curves, examples, figures
from diabolo_jax.evaluation.roles import RoleBenchmark
from diabolo_jax.evaluation.scores import Scores
from diabolo_jax.files import replacing

Boxes = Literal["own", "true", "given"]


def write_report(
    path: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    scores: Scores,
    detections: DetectedBoxes,
    photos: Callable[[Collection[int]], Mapping[int, bytes]],
    metrics: Sequence[Mapping[str, float]],
    detector: str,
    boxes: Boxes,
) -> None:
    """`photos` gives the encoded photos at some positions among the scenes that were scored.

    `metrics` holds the lines of `metrics.jsonl`.
    """
    lost, best, worst, headline = {}, [], [], scores.first
    if isinstance(scores.benchmark, RoleBenchmark):  # The causes of error are those of triplets.
        diagnosis = Diagnosis(scores.benchmark, detections)
        headline = scores.metrics[scores.benchmark.headline]
        lost, chosen = diagnosis.lost_ap(headline), examples.best_and_worst(scores.benchmark)
        encoded = photos([each.photo for each in chain(*chosen)]) if any(chosen) else {}
        best, worst = ([figures.draw(x, encoded[x.photo], diagnosis) for x in xs] for xs in chosen)
    page = _template().render(
        title=title,
        facts=facts,
        detector=detector,
        boxes=boxes,
        scores=scores,
        notes=summary.notes(scores),
        means=summary.mean_lines(scores),
        verbs=summary.verb_lines(scores),
        box_scores=summary.box_scores(scores),
        published=published_results(scores, boxes),
        groups=summary.by_role(headline) if summary.has_many_classes(scores) else {},
        explained=headline,
        lost=lost,
        charts=curves.training_charts(metrics),
        best=best,
        worst=worst,
    )
    with replacing(path) as file:
        file.write(page.encode())


def published_results(scores: Scores, boxes: Boxes) -> list[Published] | str:
    """The published results that were measured in the same way, or the reason that none were.

    A dataset without published results needs no reason.
    """
    if not (benchmark := DATASETS.get(scores.taxonomy.name).benchmark):
        return []
    title, test_photos, results = benchmark
    if scores.photos != test_photos:
        return (
            f"The paper scores the whole {title} test set of {test_photos:,} photos, and these "
            f"scores cover {scores.photos:,}. Another set of photos gives other numbers."
        )
    if boxes == "given":
        return "The paper scores its own boxes and the true ones, not those of another detector."
    return [result for result in results if result.boxes == boxes]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda value: summary.percent(value, decimals=1)
    environment.filters["margin"] = summary.margin
    environment.filters["precision_recall"] = curves.precision_recall
    environment.globals["BADGE"] = figures.BADGE
    return environment.get_template("report.html")
