"""Role AP apart for triplets whose target is a person and those whose target is an object."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Int

from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Targets
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.roles import RoleBenchmark, names_no_target


def split_by_target(
    benchmark: RoleBenchmark, role: int, ranking: Ranking
) -> Iterator[tuple[str, Ranking]]:
    """A role's scenario 1 ranking for each kind of target that it has in the truth."""
    positives = benchmark.truth.positives
    aimed = (positives.roles == role) & (positives.target_classes != NONE)
    is_person = np.array(benchmark.taxonomy.is_subject)[positives.target_classes]

    triplets = np.sort(ranking.guesses)  # Look-ups in order are several times quicker.
    triplets = triplets[~names_no_target(benchmark.predictions.target_boxes.take(triplets, 0))]
    claims = benchmark.match(triplets).scenario1
    at_person = _aim_at_people(benchmark, triplets, benchmark.taxonomy.roles[role].targets)
    at_person[claims != NONE] = is_person[claims[claims != NONE]]

    for kind, wanted, given in (
        ("person", is_person, at_person),
        ("object", ~is_person, ~at_person),
    ):
        if (aimed & wanted).any():
            yield kind, benchmark.role_ranking(triplets[given], claims[given], aimed & wanted)


def _aim_at_people(
    benchmark: RoleBenchmark, triplets: Int[np.ndarray, " triplets"], allowed: Targets
) -> Bool[np.ndarray, " triplets"]:
    """Predicted targets have no class, so where a role allows either kind the true boxes tell."""
    if allowed != "either":
        return np.full(len(triplets), allowed == "person")
    people, boxes = benchmark.truth.people, benchmark.predictions.target_boxes.take(triplets, 0)
    _, overlap = most_overlapped(boxes, benchmark.photos(triplets), people.boxes, people.photos)
    return overlap >= MATCH
