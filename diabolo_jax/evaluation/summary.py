"""The scores laid out in lines and sentences, which the terminal and the report both show."""

from typing import NamedTuple

import numpy as np

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.bootstrap import CONFIDENCE, FEWEST_PHOTOS
from diabolo_jax.evaluation.scores import ClassScore, Metric, Scores


class VerbLine(NamedTuple):
    name: str
    agent: ClassScore
    roles: dict[str, tuple[ClassScore, ClassScore]]
    """For each of the verb's roles, its score in the two scenarios."""


class MeanLine(NamedTuple):
    name: str
    agent: Metric | None
    role1: Metric
    role2: Metric | None


def verb_lines(scores: Scores) -> list[VerbLine]:
    lines = [VerbLine(name, each, {}) for name, each in scores.agent.per_class.items()]
    for role in scores.taxonomy.roles:
        name = scores.taxonomy.verbs[role.verb].roles[role.slot]
        both = scores.role1.per_class[role.name], scores.role2.per_class[role.name]
        lines[role.verb].roles[name] = both
    return lines


def mean_lines(scores: Scores) -> list[MeanLine]:
    metrics = scores.metrics.values()
    lines = [MeanLine("mean", *metrics)]
    if left_out := scores.taxonomy.protocol.often_left_out:
        name = f"mean without {', '.join(left_out)}"
        lines.append(MeanLine(name, *(metric.without(left_out) for metric in metrics)))
    for name in scores.categories:
        lines.append(MeanLine(f"{name} verbs", *(each.in_category(name) for each in metrics)))
    # The "person" kind is whichever classes can be a subject.
    names = {"person": _subjects(scores), "object": "other"}
    for kind, metric in scores.by_target.items():
        lines.append(MeanLine(f"{names[kind]} targets", None, metric, None))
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
    absent = [name for name, each in scores.agent.per_class.items() if not each.ranking.positives]
    if absent:
        counted = scores.taxonomy.protocol.count_absent_classes
        fate = "counted as 0 in" if counted else "left out of"
        sentences.append(f"Without positives, and so {fate} the means: {', '.join(absent)}.")
    return sentences


def prediction_notes(scores: Scores) -> list[str]:
    photos, sentences = scores.benchmark.row_photos, []
    empty = scores.photos - len(np.unique(photos[photos != NONE]))
    if scores.taxonomy.verbs and empty:
        sentences.append(f"No {_subjects(scores)} was predicted in {empty:,} of the photos.")
    if foreign := int((photos == NONE).sum()):
        sentences.append(f"Rows left out for naming another photo: {foreign:,}.")
    return [*sentences, *scores.benchmark.predictions.notes, *tie_notes(scores)]


def tie_notes(scores: Scores) -> list[str]:
    ranges = [metric.tie_range or (0, 0) for metric in scores.metrics.values()]
    agent, role1, role2 = rises = [high - low for low, high in ranges]
    if not round(max(rises), 2):
        return []
    return [
        f"Some scores are tied. A script that takes them in row order could give up to {agent:.2f} "
        f"more mean agent AP, and {role1:.2f} and {role2:.2f} more mean role AP (scenarios 1, 2)."
    ]


def interval_notes(scores: Scores) -> list[str]:
    if not scores.taxonomy.verbs:
        return []
    sentences = [
        f"± is a {CONFIDENCE:.0%} interval. It covers the choice of photos, and not training seeds."
    ]
    if any(0 < each.estimate.photos < FEWEST_PHOTOS for each in scores.agent.per_class.values()):
        sentences.append(f"A verb that occurs in under {FEWEST_PHOTOS} photos has no interval.")
    if scores.detection:
        sentences.append("Box scores have no interval.")
    return sentences


def percent(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def margin(value: float | None) -> str:
    return "" if value is None else f"±{value:.1f}"


def _subjects(scores: Scores) -> str:
    names = scores.taxonomy.subjects
    return " or ".join(names) if len(names) < 3 else "subject"
