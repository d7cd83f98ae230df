"""`diabolo score`: any model's prediction rows, or `predict`'s lines, against labels."""

import sys
from argparse import Namespace
from pathlib import Path

from data_pipelines import datasets
from data_pipelines.datasets.h2o import H2o
from data_pipelines.datasets.h2o.entities import DANGLING_IDS, FOREIGN_ENTITIES, REPEATED_IDS
from data_pipelines.datasets.source import Split
from data_pipelines.datasets.vcoco import Vcoco
from data_pipelines.errors import MissingDataError, UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, UNREADABLE_PHOTOS
from data_pipelines.formats.files import located
from data_pipelines.formats.verb_lists import VerbFile
from diabolo_jax.evaluation.coordinates import check_coordinates
from diabolo_jax.evaluation.scores import Scores, benchmark_of, score
from diabolo_jax.evaluation.table import print_scores
from diabolo_jax.files import write_json

BOTH = "--instances and --interactions go together. Give both."


def run(flags: Namespace) -> None:
    check_label_flags(flags)
    scores = score_file(flags.rows, named_labels(flags))
    if flags.json:
        write_json(flags.json, scores.to_json())
    print_scores(scores)


def check_label_flags(flags: Namespace, has_model: bool = False) -> None:
    """A flag that would go unused is refused, lest it be taken to have applied."""
    if flags.instances and not flags.interactions:
        raise UserError(BOTH)
    if flags.scenario != "original" and not flags.interactions:
        raise UserError(
            f"--scenario is for --interactions. Use --config.data.scenario={flags.scenario}."
        )
    if has_model:
        return
    if unused := [
        key for key in flags.overrides if flags.interactions or not key.startswith("data.")
    ]:
        raise UserError(f"{unused[0]} would change nothing about these rows. Drop it.")
    if not flags.interactions and not flags.overrides:
        raise UserError(
            "Rows need labels. Give --interactions, with --instances if the boxes are apart, or "
            "name a split, "
            "as in --config.data.root=DIR or --config.data.labels=FILE."
        )


def named_labels(flags: Namespace) -> Split:
    if flags.interactions:
        return _noting_faults(read_labels(flags.instances, flags.interactions, flags.scenario))
    # Two label files need no config and no records, which are slow to import.
    from data_pipelines import records
    from diabolo_jax.config import read_settings

    # The split is the one that training on these labels would hold out.
    own = "data.labels" in flags.overrides
    settings = read_settings("custom" if own else "vcoco_d3", flags.overrides).data
    try:
        # Without building records, which would take TensorFlow and every photo.
        alone = datasets.DATASETS[settings.dataset].labels_alone(settings)
        labels = _noting_faults(alone or datasets.find(settings, "evaluation").read())
    except MissingDataError:
        prepared = records.prepare(settings, "evaluation")
        labels = Split(prepared.taxonomy, prepared.scenes())
    if not labels.scenes:
        raise UserError(
            "These labels hold no photo out. --config.data.eval_split=all scores them all."
        )
    if own and "data.eval_split" not in flags.overrides:
        _say("Only the held-out photos are scored. --config.data.eval_split=all scores them all.")
    return labels


def read_labels(instances: Path | None, interactions: Path, scenario: str = "original") -> Split:
    """Without photos: one file with all, or two in the V-COCO layout, whose verbs tell whose."""
    if not instances:
        whole = (each.read_label_file(interactions, scenario) for each in datasets.DATASETS)
        if not (labels := next(filter(None, whole), None)):
            raise UserError(f"{interactions} holds no boxes that can be read. {BOTH}")
        return labels
    verbs = VerbFile(interactions)
    known: list[Vcoco | H2o] = [Vcoco(), H2o()]
    dataset = max(known, key=lambda each: verbs.verbs_in_common(each.taxonomy))
    return dataset.read_labels(instances, verbs, scenario)


def score_file(path: Path, labels: Split) -> Scores:
    """The scores of `predict`'s lines, or of the benchmark's own files of results."""
    predictions = benchmark_of(labels.taxonomy).files.read(path, labels)
    with located(path):
        scores = score(predictions, labels.scenes, labels.taxonomy)
        check_coordinates(scores.benchmark)
    return scores


def _noting_faults(split: Split) -> Split:
    for reason in (MISSING_PHOTOS, UNREADABLE_PHOTOS, REPEATED_IDS, DANGLING_IDS, FOREIGN_ENTITIES):
        if names := split.dropped.get(reason):
            _say(f"Not scored: {len(names):,} {reason}, such as {names[0]}.")
    return split


def _say(message: str) -> None:
    print(message, file=sys.stderr)
