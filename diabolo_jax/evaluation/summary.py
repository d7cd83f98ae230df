"""The scores laid out in lines and sentences, which the terminal and the report both show."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.benchmark import ClassScore, Metric
from diabolo_jax.evaluation.bootstrap import CONFIDENCE, FEWEST_PHOTOS
from diabolo_jax.evaluation.roles import subject_noun
from diabolo_jax.evaluation.scores import Scores

MOST_LISTED = 200
"""With more classes than this, a line for each would bury the means."""


class VerbLine(NamedTuple):
    name: str
    cases: int
    roles: dict[str, dict[str, ClassScore]]
    """By role, which is empty for the verb as a whole, and then by metric."""


def has_many_classes(scores: Scores) -> bool:
    return len(scores.first.classes) > MOST_LISTED


def by_role(metric: Metric) -> dict[str, Metric]:
    groups: dict[str, list[ClassScore]] = {}
    for each in metric.classes:
        groups.setdefault(each.role or "verbs", []).append(each)
    return {name: Metric(name, groups[name]) for name in sorted(groups)}


def verb_lines(scores: Scores) -> list[VerbLine]:
    verbs: dict[str, dict[str, dict[str, ClassScore]]] = {}
    for key, metric in scores.metrics.items():
        for each in metric.classes:
            verbs.setdefault(each.verb.name, {}).setdefault(each.role, {})[key] = each
    cases: Counter[str] = Counter()
    for each in scores.first.classes:
        cases[each.verb.name] += each.ranking.positives
    return [VerbLine(name, cases[name], roles) for name, roles in verbs.items()]


def mean_lines(scores: Scores) -> dict[str, dict[str, Metric]]:
    """By title, and then by the metrics that have such a mean."""
    lines = {scores.benchmark.mean_title: dict(scores.metrics)}
    for key, metric in scores.metrics.items():
        for subset in metric.subsets.values():
            lines.setdefault(subset.title, {})[key] = subset
    return lines


def box_scores(scores: Scores) -> dict[str, float | None]:
    if not scores.detection:
        return {}
    subjects = {
        f"AP50 on {name}": each.ap50
        for name, each in scores.detection.per_class.items()
        if name in scores.taxonomy.subjects
    }
    return {"Box mAP": scores.detection.map, "Box AP50": scores.detection.ap50, **subjects}


def notes(scores: Scores) -> list[str]:
    """What a reader must know about what the scores cover."""
    return [*split_notes(scores), *prediction_notes(scores), *interval_notes(scores)]


def split_notes(scores: Scores) -> list[str]:
    sentences = [f"The scores cover {scores.photos:,} photo{'s' * (scores.photos != 1)}."]
    absent = [line.name for line in verb_lines(scores) if not line.cases]
    if has_many_classes(scores):
        count = sum(not each.ranking.positives for each in scores.first.classes)
        absent = [f"{count} of the {len(scores.first.classes)} classes"] if count else []
    if absent:
        counted = scores.taxonomy.protocol.count_absent_classes
        fate = "counted as 0 in" if counted else "left out of"
        sentences.append(f"Without positives, and so {fate} the means: {', '.join(absent)}.")
    return sentences


def prediction_notes(scores: Scores) -> list[str]:
    photos, sentences = scores.benchmark.row_photos, []
    empty = scores.photos - len(np.unique(photos[photos != NONE]))
    if scores.taxonomy.verbs and empty:
        sentences.append(
            f"No {subject_noun(scores.taxonomy)} was predicted in {empty:,} of the photos."
        )
    if foreign := int((photos == NONE).sum()):
        sentences.append(f"Rows left out for naming another photo: {foreign:,}.")
    return [*sentences, *scores.notes, *_tie_notes(scores)]


def _tie_notes(scores: Scores) -> list[str]:
    ranges = {metric.title: metric.tie_range or (0, 0) for metric in scores.metrics.values()}
    rises = [
        f"{high - low:.2f} in {title}"
        for title, (low, high) in ranges.items()
        if round(high - low, 2)
    ]
    sentence = "Some scores are tied. A script that takes them in row order could gain up to"
    return [f"{sentence} {'; '.join(rises)}."] if rises else []


def interval_notes(scores: Scores) -> list[str]:
    if not scores.taxonomy.verbs:
        return []
    sentences = [
        f"± is a {CONFIDENCE:.0%} interval. It covers the choice of photos, and not training seeds."
    ]
    if any(0 < each.estimate.photos < FEWEST_PHOTOS for each in scores.first.classes):
        sentences.append(
            f"A {class_noun(scores)} that occurs in under {FEWEST_PHOTOS} photos has no interval."
        )
    if scores.detection:
        sentences.append("Box scores have no interval.")
    return sentences


def class_noun(scores: Scores) -> str:
    return "class" if has_many_classes(scores) else "verb"


def percent(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def margin(value: float | None) -> str:
    return "" if value is None else f"±{value:.1f}"
