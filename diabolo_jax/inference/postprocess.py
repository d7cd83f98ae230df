"""From the model's padded arrays for one photo to the short lists of a result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.media.photos import Size
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.inference.result import Result
from diabolo_jax.inference.thresholds import roleless_verb_scores
from diabolo_jax.settings import Thresholds
from diabolo_jax.structures import PaddedPredictions, Triplets

Row = tuple[int, int, int, int, float]
"""Subject, verb, target, instrument and score. Instances go by their place in the padding."""


def postprocess(
    blank: Result,
    extent: Size,
    taxonomy: Taxonomy,
    thresholds: Thresholds,
    given: Sequence[Instance] | None,
    predictions: PaddedPredictions,
) -> Result:
    """`blank` with what passes the thresholds, in its own pixels.

    Given boxes all keep their places, though only those that pass take part in interactions.
    """
    size = blank.width, blank.height
    (boxes, classes, scores), triplets = predictions
    boxes = (boxes * np.tile(np.divide(size, extent), 2)).clip(0, size * 2).round(2)
    scores = scores * (boxes[:, 2:] > boxes[:, :2]).all(1)
    kept = _passes(scores, thresholds.instances)
    rows: list[Row] = []
    if triplets is not None:
        by_verb = np.array(thresholds.for_verbs(taxonomy))
        by_role = by_verb[taxonomy.role_verbs, None]
        vouched = triplets.targets[kept][_passes(triplets.scores[kept], by_role)]
        faint = _passes(scores, thresholds.target_share * thresholds.instances)
        kept |= faint & np.isin(np.arange(len(kept)), vouched)
        rows += _verb_rows(triplets, kept, taxonomy, by_verb)
        rows += _role_rows(triplets, kept, taxonomy, by_role)
    if given is None:
        slots = np.flatnonzero(kept).tolist()
        instances = tuple(
            Instance(tuple(boxes[at].tolist()), taxonomy.classes[classes[at]], _rounded(scores[at]))
            for at in slots
        )
    else:
        slots, instances = list(range(len(given))), tuple(given)
    place = {slot: index for index, slot in enumerate(slots)}
    rows.sort(key=lambda row: (row[0], -row[-1]))
    interactions = tuple(
        Interaction(
            subject=place[subject],
            verb=taxonomy.verbs[verb].name,
            target=place.get(target),
            instrument=place.get(instrument),
            score=_rounded(score),
        )
        for subject, verb, target, instrument, score in rows
    )
    return replace(blank, instances=instances, interactions=interactions)


def _verb_rows(
    triplets: Triplets,
    kept: Bool[np.ndarray, " instances"],
    taxonomy: Taxonomy,
    threshold: ArrayLike,
) -> Iterator[Row]:
    scores = roleless_verb_scores(triplets.agent_scores, taxonomy)
    for subject, verb in np.argwhere(_passes(scores, threshold) & kept[:, None]).tolist():
        yield subject, verb, NONE, NONE, scores[subject, verb]


def _role_rows(
    triplets: Triplets,
    kept: Bool[np.ndarray, " instances"],
    taxonomy: Taxonomy,
    threshold: ArrayLike,
) -> Iterator[Row]:
    """A row for each target, with the best instrument. One without a target only if it is alone."""
    targets = triplets.targets
    scores = triplets.scores * (kept[:, None, None] & (kept[targets] | (targets == NONE)))
    passing = _passes(scores, threshold)
    subjects, roles = np.nonzero(passing.any(2))
    for subject, verb in set(
        zip(subjects.tolist(), taxonomy.role_verbs[roles].tolist(), strict=True)
    ):
        role, *second = np.flatnonzero(taxonomy.role_verbs == verb)
        instrument, its_score = NONE, 0.0
        if second and (choices := scores[subject, second[0]]).any():
            instrument, its_score = targets[subject, second[0], choices.argmax()], choices.max()
        chosen = passing[subject, role]
        targeted = dict(
            zip(targets[subject, role, chosen], scores[subject, role, chosen], strict=True)
        )
        if len(targeted) > 1:
            targeted.pop(NONE, None)
        if not targeted and instrument != NONE:
            targeted = {NONE: its_score}
        yield from (
            (subject, verb, target, instrument, score) for target, score in targeted.items()
        )


def _passes(scores: np.ndarray, threshold: ArrayLike) -> np.ndarray:
    """A score of 0 is padding, even at a threshold of 0."""
    return (scores >= threshold) & (scores > 0)


def _rounded(score: float) -> float:
    return float(f"{score:.4g}")
