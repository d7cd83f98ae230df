"""From the model's padded arrays for one photo to the short lists of a result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.media.photos import Size
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.inference.result import Result
from diabolo_jax.inference.thresholds import roleless_verb_scores
from diabolo_jax.settings import Thresholds
from diabolo_jax.structures import PaddedPredictions, Triplets
from diabolo_jax.video.timeline import FAINT, Candidates, Row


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
    kept, rows = _select(scores, triplets, taxonomy, thresholds)
    if given is None:
        slots = np.flatnonzero(kept).tolist()
        found = zip(*(each[slots].tolist() for each in (boxes, classes, scores)), strict=True)
        instances = tuple(
            Instance(tuple(box), taxonomy.classes[label], _rounded(score))
            for box, label, score in found
        )
    else:
        slots, instances = list(range(len(given))), tuple(given)
    interactions = tuple(
        Interaction(
            subject=subject,
            verb=taxonomy.verbs[verb].name,
            target=None if target == NONE else target,
            instrument=None if instrument == NONE else instrument,
            score=_rounded(score),
        )
        for subject, verb, target, instrument, score in _among(slots, rows)
    )
    result = replace(blank, instances=instances, interactions=interactions)
    if blank.frame is not None:
        faint, rows = _select(scores, triplets, taxonomy, thresholds, FAINT)
        slots += sorted({*np.flatnonzero(faint).tolist()} - {*slots})
        levels = thresholds.for_verbs(taxonomy)
        result.candidates = Candidates(
            boxes[slots], classes[slots], kept[slots], _among(slots, rows), levels
        )
    return result


def _select(
    scores: Float[np.ndarray, " instances"],
    triplets: Triplets | None,
    taxonomy: Taxonomy,
    thresholds: Thresholds,
    share: float = 1.0,
) -> tuple[Bool[np.ndarray, " instances"], list[Row]]:
    """What reaches that share of the thresholds. Instances go by their place in the padding."""
    kept = _passes(scores, share * thresholds.instances)
    if triplets is None:
        return kept, []
    by_verb = share * np.array(thresholds.for_verbs(taxonomy))
    by_role = by_verb[taxonomy.role_verbs, None]
    vouched = np.zeros(len(kept) + 1, bool)  # The last place takes NONE.
    vouched[triplets.targets[kept][_passes(triplets.scores[kept], by_role)]] = True
    kept |= vouched[:-1] & _passes(scores, share * thresholds.target_share * thresholds.instances)
    rows = chain(
        _verb_rows(triplets, kept, taxonomy, by_verb), _role_rows(triplets, kept, taxonomy, by_role)
    )
    return kept, sorted(rows, key=lambda row: (row[0], -row[-1]))


def _among(slots: list[int], rows: list[Row]) -> list[Row]:
    """With each instance by its place in `slots`."""
    place = {slot: index for index, slot in enumerate(slots)} | {NONE: NONE}
    return [
        (place[subject], verb, place[target], place[instrument], score)
        for subject, verb, target, instrument, score in rows
    ]


def _verb_rows(
    triplets: Triplets,
    kept: Bool[np.ndarray, " instances"],
    taxonomy: Taxonomy,
    threshold: ArrayLike,
) -> Iterator[Row]:
    scores = roleless_verb_scores(triplets.agent_scores, taxonomy)
    passing = _passes(scores, threshold) & kept[:, None]
    pairs = zip(np.argwhere(passing).tolist(), scores[passing].tolist(), strict=True)
    return ((subject, verb, NONE, NONE, score) for (subject, verb), score in pairs)


def _role_rows(
    triplets: Triplets,
    kept: Bool[np.ndarray, " instances"],
    taxonomy: Taxonomy,
    threshold: ArrayLike,
) -> Iterator[Row]:
    """A row for each target, with the best instrument. One without a target only if it is alone."""
    subjects = np.flatnonzero(kept & triplets.scores.any((1, 2)))
    targets = triplets.targets[subjects]
    scores = triplets.scores[subjects] * np.append(kept, True).take(targets)
    passing = np.unravel_index(np.flatnonzero(_passes(scores, threshold)), scores.shape)
    by_verb: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
    columns = *passing[:2], targets[passing], scores[passing]
    for at, role, target, score in zip(*(each.tolist() for each in columns), strict=True):
        _, verb, is_instrument, _ = taxonomy.roles[role]
        by_verb[at, verb] |= {} if is_instrument else {target: score}
    instrument_roles = {role.verb: index for index, role in enumerate(taxonomy.roles) if role.slot}
    for (at, verb), targeted in by_verb.items():
        instrument, its_score = NONE, 0.0
        if verb in instrument_roles:
            best = at, instrument_roles[verb], scores[at, instrument_roles[verb]].argmax()
            if its_score := scores.item(best):
                instrument = targets.item(best)
        if len(targeted) > 1:
            targeted.pop(NONE, None)
        if not targeted and instrument != NONE:
            targeted = {NONE: its_score}
        for target, score in targeted.items():
            yield subjects.item(at), verb, target, instrument, score


def _passes(scores: np.ndarray, threshold: ArrayLike) -> np.ndarray:
    """A score of 0 is padding, even at a threshold of 0."""
    return (scores >= threshold) & (scores > 0)


def _rounded(score: float) -> float:
    return float(f"{score:.4g}")
