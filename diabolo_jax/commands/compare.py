"""`diabolo compare`: whether two models, or two files of rows, differ by more than noise."""

from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from data_pipelines import datasets, records
from data_pipelines.errors import MissingDataError, UserError
from data_pipelines.readers.vcoco import read_labels
from diabolo_jax.commands.evaluate import evaluate, find_split
from diabolo_jax.config import check_overrides, read_settings
from diabolo_jax.evaluation.comparable import Labels, check_comparable
from diabolo_jax.evaluation.comparison import compare
from diabolo_jax.evaluation.rows import read_rows
from diabolo_jax.evaluation.scores import Scores, score
from diabolo_jax.evaluation.table import print_comparison
from diabolo_jax.files import write_json
from diabolo_jax.saved.stored import read_stored


class Side(NamedTuple):
    scores: Scores
    facts: dict[str, Any]


def run(flags: Namespace) -> None:
    names = {"a": flags.first, "b": flags.second}
    models = [name for name in dict.fromkeys(names.values()) if _is_model(name)]
    rows = [name for name in dict.fromkeys(names.values()) if name not in models]
    _check_flags(flags, bool(models), bool(rows))

    # Running a model takes long, so all that can be refused comes first.
    labels = [_model_labels(model, flags.overrides) for model in models]
    if flags.instances or not models:
        labels.append(_named_labels(flags))
    check_comparable(labels[0], labels[-1])
    sides = {name: _score_rows(Path(name).expanduser(), labels[-1]) for name in rows}
    for model in models:
        evaluation = evaluate(model, flags.overrides, flags.boxes)
        sides[model] = Side(evaluation.scores, evaluation.facts)

    comparison = compare(sides[flags.first].scores, sides[flags.second].scores)
    print_comparison(comparison)
    print()
    for letter, name in names.items():
        print(f"{letter.upper()} is {name}")
        for key, fact in sides[name].facts.items():
            print(f"  {key.capitalize()}: {fact}")
    if flags.json:
        about = {letter: {"name": name} | sides[name].facts for letter, name in names.items()}
        write_json(flags.json, about | comparison.to_json())


def _is_model(name: str) -> bool:
    if "://" in name:
        return True
    if not Path(name).expanduser().exists():
        raise UserError(f"There is no {name}. Give a model's folder, or a file of rows.")
    return Path(name).expanduser().is_dir()


def _check_flags(flags: Namespace, has_model: bool, has_rows: bool) -> None:
    """A flag that would go unused is refused, lest it be taken to have applied."""
    check_overrides(flags.overrides)
    if bool(flags.instances) != bool(flags.interactions):
        raise UserError("--instances and --interactions go together. Give both.")
    if flags.instances and not has_rows:
        raise UserError("--instances labels rows. Name a model's split with --config.data.KEY.")
    if flags.scenario != "original" and not flags.instances:
        raise UserError(
            f"--scenario is for --instances. Use --config.data.scenario={flags.scenario}."
        )
    if has_model:
        return
    if flags.boxes:
        raise UserError("--boxes is for a model, and rows hold their own boxes. Drop it.")
    if unused := [key for key in flags.overrides if flags.instances or not key.startswith("data.")]:
        raise UserError(f"{unused[0]} would change nothing about these rows. Drop it.")
    if not flags.instances and not flags.overrides:
        raise UserError(
            "Rows need labels. Give --instances and --interactions, or name a split, "
            "as in --config.data.root=DIR --config.data.eval_split=val."
        )


def _model_labels(model: str, overrides: Mapping[str, str]) -> Labels:
    _, split = find_split(read_stored(model).description, overrides)
    return Labels(split.scenes(), split.taxonomy)


def _named_labels(flags: Namespace) -> Labels:
    if flags.instances:
        split = read_labels(flags.instances, flags.interactions, flags.scenario)
        return Labels(split.scenes, split.taxonomy)
    # The split is the one that training on these labels would hold out.
    config = "custom" if "data.labels" in flags.overrides else "vcoco_d3"
    settings = read_settings(config, flags.overrides).data
    try:
        # Rows need no records, and building those would take TensorFlow and every photo.
        split = datasets.find(settings, "evaluation").read()
        return Labels(split.scenes, split.taxonomy)
    except MissingDataError:
        prepared = records.prepare(settings, "evaluation")
        return Labels(prepared.scenes(), prepared.taxonomy)


def _score_rows(path: Path, labels: Labels) -> Side:
    predictions = read_rows(path, labels.taxonomy)
    try:
        return Side(score(predictions, *labels), {})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
