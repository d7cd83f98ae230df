"""Choosing the best and the worst photos, and the predictions to show on them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.ranking import true_positives
from diabolo_jax.evaluation.roles import RoleBenchmark

PHOTOS_SHOWN = 6
"""Of the best, and again of the worst."""
FEWEST_TRIPLETS = 3
LEGIBLE_TRIPLETS = 10


class Outcome(NamedTuple):
    """A photo's true triplets, and its best-scored predictions."""

    photo: int
    positives: Int[np.ndarray, " positives"]
    found: Bool[np.ndarray, " positives"]
    triplets: Int[np.ndarray, " triplets"]
    hits: Bool[np.ndarray, " triplets"]
    confidence: float


def best_and_worst(benchmark: RoleBenchmark) -> tuple[list[Outcome], list[Outcome]]:
    """Photos by the share of their true triplets that is found. Crowded ones are a last resort."""
    outcomes = _outcomes(benchmark)
    legible = [each for each in outcomes if len(each.positives) <= LEGIBLE_TRIPLETS]
    ranked = sorted(legible if len(legible) >= 2 * PHOTOS_SHOWN else outcomes, key=_merit)
    worst = min(PHOTOS_SHOWN, len(ranked) // 2)
    return ranked[worst:][::-1][:PHOTOS_SHOWN], ranked[:worst]


def _merit(outcome: Outcome) -> tuple[float, ...]:
    """Among equals, the worse photo is the one whose false positives are more confident."""
    hits, shown = outcome.hits.sum(), max(len(outcome.hits), 1)
    return outcome.found.mean(), hits / shown, hits, -outcome.confidence


def _outcomes(benchmark: RoleBenchmark) -> list[Outcome]:
    photos, starts, counts = np.unique(
        benchmark.truth.positives.photos, return_index=True, return_counts=True
    )
    if not len(photos):
        return []
    tops = _top_triplets(benchmark, photos, np.maximum(counts, FEWEST_TRIPLETS))
    scores = benchmark.predictions.triplet_scores
    all_matches = benchmark.match(np.concatenate(tops)).scenario1
    by_photo = np.split(all_matches, np.cumsum([len(top) for top in tops[:-1]], dtype=int))
    outcomes = []
    for photo, start, count, top, matches in zip(
        photos, starts, counts, tops, by_photo, strict=True
    ):
        positives, hits = np.arange(start, start + count), true_positives(matches, scores[top])
        found = (positives[:, None] == matches).any(axis=1)
        # Once everything is found, further predictions would only be clutter.
        shown = np.flatnonzero(hits)[-1] + 1 if found.all() else len(top)
        confidence = scores[top].max(initial=0)
        outcomes.append(
            Outcome(int(photo), positives, found, top[:shown], hits[:shown], confidence)
        )
    return outcomes


def _top_triplets(
    benchmark: RoleBenchmark, photos: Int[np.ndarray, " photos"], counts: Int[np.ndarray, " photos"]
) -> list[Int[np.ndarray, " triplets"]]:
    """Each photo's best-scored triplets among those that count. No threshold hides a weak model."""
    scores = benchmark.predictions.triplet_scores
    triplets = np.flatnonzero(benchmark.counted_roles != NONE)
    triplets = triplets[np.argsort(benchmark.photos(triplets), kind="stable")]
    starts, ends = np.searchsorted(benchmark.photos(triplets), [photos, photos + 1])
    groups = (triplets[start:end] for start, end in zip(starts, ends, strict=True))
    return [group[np.argsort(-scores[group])[:n]] for group, n in zip(groups, counts, strict=True)]
