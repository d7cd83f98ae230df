"""The scores laid out in lines and sentences, which the terminal and the report both show."""

from typing import NamedTuple

from diabolo_jax.evaluation.scores import ClassScore, Scores


class VerbLine(NamedTuple):
    name: str
    agent: ClassScore
    roles: dict[str, tuple[ClassScore, ClassScore]]
    """For each of the verb's roles, its score in the two scenarios."""


class MeanLine(NamedTuple):
    name: str
    agent: float | None
    role1: float | None
    role2: float | None


def verb_lines(scores: Scores) -> list[VerbLine]:
    lines = [VerbLine(name, each, {}) for name, each in scores.agent.per_class.items()]
    for role in scores.taxonomy.roles:
        name = scores.taxonomy.verbs[role.verb].roles[role.slot]
        both = scores.role1.per_class[role.name], scores.role2.per_class[role.name]
        lines[role.verb].roles[name] = both
    return lines


def mean_lines(scores: Scores) -> list[MeanLine]:
    metrics = scores.agent, scores.role1, scores.role2
    lines = [MeanLine("mean", *(metric.mean for metric in metrics))]
    if left_out := scores.taxonomy.protocol.often_left_out:
        name = f"mean without {', '.join(left_out)}"
        lines.append(MeanLine(name, *(metric.mean_without(left_out) for metric in metrics)))
    for name in scores.categories:
        lines.append(MeanLine(f"{name} verbs", *(each.category_mean(name) for each in metrics)))
    for kind, ap in scores.by_target.items():
        lines.append(MeanLine(f"{kind} targets", None, ap, None))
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
    sentences = [f"The scores cover {scores.photos:,} photos."]
    if scores.taxonomy.verbs and (empty := scores.photos - scores.photos_with_rows):
        sentences.append(f"No person was predicted in {empty:,} of them.")
    if scores.foreign_rows:
        sentences.append(f"Rows left out for naming another photo: {scores.foreign_rows:,}.")
    absent = [name for name, each in scores.agent.per_class.items() if not each.ranking.positives]
    if absent:
        counted = scores.taxonomy.protocol.count_absent_classes
        fate = "counted as 0 in" if counted else "left out of"
        sentences.append(f"Without positives, and so {fate} the means: {', '.join(absent)}.")
    return sentences


def percent(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
