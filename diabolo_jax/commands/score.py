"""`diabolo score`: any model's prediction rows against labels in the V-COCO layout."""

from pathlib import Path

from data_pipelines.readers.vcoco import read_labels
from diabolo_jax.evaluation.files import refuse_overwriting, write_json
from diabolo_jax.evaluation.rows import read_rows
from diabolo_jax.evaluation.scores import score
from diabolo_jax.evaluation.table import print_scores


def run(rows: Path, instances: Path, interactions: Path, scenario: str, json: Path | None) -> None:
    if json:
        refuse_overwriting(json, rows, instances, interactions)
    split = read_labels(instances, interactions, scenario)
    scores = score(read_rows(rows, split.taxonomy), split.scenes, split.taxonomy)
    print_scores(scores)
    if json:
        write_json(json, scores.to_json())
