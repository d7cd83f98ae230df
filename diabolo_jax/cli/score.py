"""`diabolo score`: any model's prediction rows, or `predict`'s lines, against labels."""

from argparse import Namespace

from diabolo_jax.cli.scoring import check_label_flags, named_labels, score_file
from diabolo_jax.evaluation.table import print_scores
from diabolo_jax.files import write_json


def run(flags: Namespace) -> None:
    check_label_flags(flags)
    scores = score_file(flags.rows, named_labels(flags))
    if flags.json:
        write_json(flags.json, scores.to_json())
    print_scores(scores)
