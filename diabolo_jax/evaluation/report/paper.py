"""Whether our scores can stand beside the DIABOLO paper's."""

from typing import Literal

from data_pipelines.datasets import DATASETS
from data_pipelines.datasets.base import Published
from diabolo_jax.evaluation.scores import Scores

Boxes = Literal["own", "true", "given"]


def comparable(scores: Scores, boxes: Boxes) -> list[Published] | str:
    """The published results that were measured in the same way, or the reason that none were.

    A dataset without published results needs no reason.
    """
    if not (benchmark := DATASETS.get(scores.taxonomy.name).benchmark):
        return []
    title, test_photos, results = benchmark
    if scores.photos != test_photos:
        return (
            f"The paper scores the whole {title} test set of {test_photos:,} photos, and these "
            f"scores cover {scores.photos:,}. Another set of photos gives other numbers."
        )
    if boxes == "given":
        return "The paper scores its own boxes and the true ones, not those of another detector."
    return [result for result in results if result.boxes == boxes]
