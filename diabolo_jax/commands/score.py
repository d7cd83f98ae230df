"""`diabolo score`: any model's prediction rows against labels in the V-COCO layout."""

from argparse import Namespace

from data_pipelines.readers.vcoco import read_labels
from diabolo_jax.evaluation.rows import read_rows
from diabolo_jax.evaluation.scores import score
from diabolo_jax.evaluation.table import print_scores
from diabolo_jax.files import write_json


def run(flags: Namespace) -> None:
    split = read_labels(flags.instances, flags.interactions, flags.scenario)
    scores = score(read_rows(flags.rows, split.taxonomy), split.scenes, split.taxonomy)
    print_scores(scores)
    if flags.json:
        write_json(flags.json, scores.to_json())
