"""Choosing the best and the worst photos, and the guesses to show on them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from data_pipelines.scene import NONE
from diabolo_jax.evaluation.ranking import true_positives
from diabolo_jax.evaluation.roles import RoleBenchmark

PHOTOS_SHOWN = 6
"""Of the best, and again of the worst."""
FEWEST_GUESSES = 3
LEGIBLE_TRIPLETS = 10


class Example(NamedTuple):
    """A photo's true triplets, and its best-scored guesses."""

    photo: int
    positives: Int[np.ndarray, " positives"]
    found: Bool[np.ndarray, " positives"]
    guesses: Int[np.ndarray, " guesses"]
    hits: Bool[np.ndarray, " guesses"]
    confidence: float


def best_and_worst(benchmark: RoleBenchmark) -> tuple[list[Example], list[Example]]:
    """Photos by the share of their true triplets that is found. Crowded ones are a last resort."""
    examples = _examples(benchmark)
    legible = [each for each in examples if len(each.positives) <= LEGIBLE_TRIPLETS]
    ranked = sorted(legible if len(legible) >= 2 * PHOTOS_SHOWN else examples, key=_merit)
    worst = min(PHOTOS_SHOWN, len(ranked) // 2)
    return ranked[worst:][::-1][:PHOTOS_SHOWN], ranked[:worst]


def _merit(example: Example) -> tuple[float, ...]:
    """Among equals, the worse photo is the one whose wrong guesses are more confident."""
    hits, guesses = example.hits.sum(), max(len(example.hits), 1)
    return example.found.mean(), hits / guesses, hits, -example.confidence


def _examples(benchmark: RoleBenchmark) -> list[Example]:
    photos, starts, counts = np.unique(
        benchmark.truth.positives.photos, return_index=True, return_counts=True
    )
    if not len(photos):
        return []
    tops = _top_guesses(benchmark, photos, np.maximum(counts, FEWEST_GUESSES))
    scores = benchmark.predictions.triplet_scores
    all_claims = benchmark.match(np.concatenate(tops)).scenario1
    by_photo = np.split(all_claims, np.cumsum([len(top) for top in tops[:-1]], dtype=int))
    examples = []
    for photo, start, count, top, claims in zip(
        photos, starts, counts, tops, by_photo, strict=True
    ):
        positives, hits = np.arange(start, start + count), true_positives(claims, scores[top])
        found = (positives[:, None] == claims).any(axis=1)
        # Once everything is found, further guesses would only be clutter.
        shown = np.flatnonzero(hits)[-1] + 1 if found.all() else len(top)
        confidence = scores[top].max(initial=0)
        examples.append(
            Example(int(photo), positives, found, top[:shown], hits[:shown], confidence)
        )
    return examples


def _top_guesses(
    benchmark: RoleBenchmark, photos: Int[np.ndarray, " photos"], counts: Int[np.ndarray, " photos"]
) -> list[Int[np.ndarray, " guesses"]]:
    """Each photo's best-scored triplets among those that count. No threshold hides a weak model."""
    scores = benchmark.predictions.triplet_scores
    triplets = np.flatnonzero(benchmark.counted_roles != NONE)
    triplets = triplets[np.argsort(benchmark.photos(triplets), kind="stable")]
    starts, ends = np.searchsorted(benchmark.photos(triplets), [photos, photos + 1])
    groups = (triplets[start:end] for start, end in zip(starts, ends, strict=True))
    return [group[np.argsort(-scores[group])[:n]] for group, n in zip(groups, counts, strict=True)]
