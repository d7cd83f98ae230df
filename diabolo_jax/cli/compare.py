"""`diabolo compare`: whether two models, or two files of rows, differ by more than noise."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.metadata import FILE
from diabolo_jax.checkpoints.reading import PRETRAINED, read_checkpoint
from diabolo_jax.checkpoints.recall import with_learned
from diabolo_jax.cli.evaluate import evaluator_of, find_split
from diabolo_jax.cli.score import check_label_flags, named_labels, score_file
from diabolo_jax.config import check_overrides
from diabolo_jax.evaluation.comparison import check_comparable, compare
from diabolo_jax.evaluation.table import print_comparison
from diabolo_jax.files import write_json


def run(flags: Namespace) -> None:
    names = {"a": flags.first, "b": flags.second}
    models = [name for name in dict.fromkeys(names.values()) if _is_model(name)]
    rows = [name for name in dict.fromkeys(names.values()) if name not in models]
    _check_flags(flags, bool(models), bool(rows))

    # Running a model takes long, so all that can be refused comes first.
    rivals = [with_learned(read_checkpoint(model).metadata) for model in models]
    splits = [find_split(each, flags.overrides, rivals)[1] for each in rivals]
    labels = [Split(split.taxonomy, split.scenes()) for split in splits]
    if flags.interactions or not models:
        labels.append(named_labels(flags))
    check_comparable(labels[0], labels[-1])
    scores = {name: score_file(Path(name).expanduser(), labels[-1]) for name in rows}
    facts: dict[str, dict[str, Any]] = {name: {} for name in rows}
    for model in models:
        evaluation = evaluator_of(model, flags.overrides, rivals).evaluate(flags.boxes)
        scores[model], facts[model] = evaluation.scores, evaluation.facts

    comparison = compare(scores[flags.first], scores[flags.second])
    if flags.json:
        about = {letter: {"name": name} | facts[name] for letter, name in names.items()}
        write_json(flags.json, about | comparison.to_json())
    print_comparison(comparison)
    print()
    for letter, name in names.items():
        print(f"{letter.upper()} is {name}")
        for key, fact in facts[name].items():
            print(f"  {key.capitalize()}: {fact}")


def _is_model(name: str) -> bool:
    if "://" in name or name == PRETRAINED.name:
        return True
    if not (path := Path(name).expanduser()).exists():
        raise UserError(f"There is no {name}. Give a model's folder, or a file of rows.")
    return path.is_dir() and ((path / FILE).exists() or not any(path.glob("*.mat")))


def _check_flags(flags: Namespace, has_model: bool, has_rows: bool) -> None:
    check_overrides(flags.overrides)
    check_label_flags(flags, has_model)
    if flags.interactions and not has_rows:
        raise UserError("--interactions labels rows. Name a model's split with --config.data.KEY.")
    if flags.boxes and not has_model:
        raise UserError("--boxes is for a model, and rows hold their own boxes. Drop it.")
