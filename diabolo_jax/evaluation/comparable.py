"""Whether two sets of scores are about the same photos, verbs and labels."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.scene import Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.truth import Truth

CURE = "Name one split for both, with --config.data.eval_split or other data keys."


class LabelledSplit(NamedTuple):
    """What one side is scored against."""

    scenes: Sequence[Scene]
    taxonomy: Taxonomy


def check_comparable(a: LabelledSplit, b: LabelledSplit) -> None:
    """The order of the photos and of the verbs plays no part."""
    if a.scenes is b.scenes and a.taxonomy == b.taxonomy:
        return
    for kind, gather in (("verbs and roles", _verbs), ("photos", _photos)):
        ours, theirs = gather(a), gather(b)
        if ours != theirs:
            causes = _only("A", ours - theirs, ours) + _only("B", theirs - ours, theirs)
            raise UserError(f"A and B are not scored on the same {kind}: {causes}{CURE}")
    if _rules(a.taxonomy) != _rules(b.taxonomy):
        raise UserError(
            f"A ({a.taxonomy.name}) and B ({b.taxonomy.name}) are scored by other rules, or put "
            f"their verbs in other categories. {CURE}"
        )
    if photos := {str(photo) for photo, *_ in _answers(a) ^ _answers(b)}:
        raise UserError(
            f"A and B are not scored on the same labels: they differ in {len(photos):,} of the "
            f"photos, such as {min(photos)}. {CURE}"
        )


def _only(side: str, extra: Collection[object], whole: Collection[object]) -> str:
    if not extra:
        return ""
    example = min(extra, key=str)
    return f"{len(extra):,} of {side}'s {len(whole):,} are not in the other, such as {example!r}. "


def _verbs(labels: LabelledSplit) -> set[object]:
    taxonomy = labels.taxonomy
    return {*(verb.name for verb in taxonomy.verbs), *(role.name for role in taxonomy.roles)}


def _photos(labels: LabelledSplit) -> set[object]:
    return {scene.id for scene in labels.scenes}


def _rules(taxonomy: Taxonomy) -> tuple[object, ...]:
    return taxonomy.protocol, set(taxonomy.verbs), set(taxonomy.subjects)


def _answers(labels: LabelledSplit) -> set[tuple[object, ...]]:
    """Each true subject, verb and triplet, under its photo's id."""
    if not labels.scenes:
        return set()
    truth, taxonomy = Truth.of(*labels), labels.taxonomy
    people, positives = truth.people, truth.positives
    subjects = [
        (labels.scenes[photo].id, box.tobytes(), labelled)
        for photo, box, labelled in zip(people.photos, people.boxes, people.labelled, strict=True)
    ]
    verbs = [(*subjects[who], taxonomy.verbs[verb].name) for who, verb in np.argwhere(people.does)]
    triplets = [
        (*subjects[who], taxonomy.roles[role].name, box.tobytes())
        for who, role, box in zip(
            positives.people, positives.roles, positives.target_boxes, strict=True
        )
    ]
    return {*subjects, *verbs, *triplets}
