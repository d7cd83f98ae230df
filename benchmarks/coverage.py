"""How often the intervals hold the truth, on simulated splits whose truth is known.

python -m benchmarks.coverage [PHOTOS] [SPLITS]

The truth is the mean over all the splits. Plain percentiles of the same resamples stand beside it.
"""

import sys
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Category, Verb
from diabolo_jax.evaluation.benchmark import ClassScore
from diabolo_jax.evaluation.bootstrap import FEWEST_PHOTOS, Estimate, Resamples
from diabolo_jax.evaluation.ranking import Ranking

SHARES = np.geomspace(0.004, 0.3, 25)
"""Of the people who do each verb. On 250 photos the rarest has two cases."""
SKILLS = 0.0, 0.0, 0.5
"""Two models that are equally good, and a better one."""


def simulate(generator: np.random.Generator, resamples: Resamples) -> list[list[Estimate]]:
    """Each model's AP for each verb. People in one photo are alike, and so are the models."""
    count, verb = len(resamples.photos), Verb("any", Category("any"))
    photos = np.repeat(np.arange(count), generator.geometric(0.5, count))
    people, ease = len(photos), generator.normal(0, 0.6, count)[photos]
    models: list[list[Estimate]] = [[] for _ in SKILLS]
    for index, share in enumerate(SHARES):
        together, alone = generator.random(count)[photos], generator.random(people)
        does = np.where(generator.random(people) < 0.5, together, alone) < share
        common = does * (1.6 + 0.4 * (index % 5) + ease) + generator.normal(0, 0.8, people)
        for estimates, skill in zip(models, SKILLS, strict=True):
            scores = common + does * skill + generator.normal(0, 0.6, people)
            seen = np.flatnonzero(generator.random(people) < 0.95)
            matches = np.where(does[seen], seen, NONE)
            ranking = Ranking.of(seen, scores[seen], photos[seen], matches, photos[does])
            estimates.append(ClassScore(verb, "", ranking, resamples).estimate)
    return models


def covered(estimates: Sequence[Estimate]) -> list[tuple[bool, bool]]:
    """For each split that gives an interval, whether it and the percentiles hold the truth."""
    if not (given := [each for each in estimates if each.photos >= FEWEST_PHOTOS]):
        return []
    truth = fmean(each.value for each in estimates if each.value is not None)
    bounds = (
        (each.interval(-100), np.nanpercentile(each.resampled, [2.5, 97.5])) for each in given
    )
    return [
        (ours[0] <= truth <= ours[1], plain[0] <= truth <= plain[1])
        for ours, plain in bounds
        if ours
    ]


def coverage(photos: int, splits: int) -> dict[str, np.ndarray]:
    """The share of our intervals, and of percentile ones, that hold the truth."""
    generator, resamples = np.random.default_rng(0), Resamples(range(photos))
    by_verb = np.array([simulate(generator, resamples) for _ in range(splits)])
    means = np.array([[[Estimate.mean_of(list(verbs))] for verbs in split] for split in by_verb])
    shares = {}
    for name, table in (("mean", means), ("verb", by_verb)):
        first, equal, better = table.transpose(1, 2, 0)
        kinds = {"score": first, "no difference": equal - first, "a difference": better - first}
        for kind, rows in kinds.items():
            shares[f"{name}: {kind}"] = np.mean([hit for row in rows for hit in covered(row)], 0)
    return shares


def main(photos: int = 250, splits: int = 400) -> None:
    print(f"{'':20} ours  percentiles")
    for name, (ours, plain) in coverage(photos, splits).items():
        print(f"{name:20} {ours:4.0%} {plain:12.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
