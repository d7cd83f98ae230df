"""`diabolo evaluate`: a model's scores on its evaluation split."""

import itertools
import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipelines import records
from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.training_photos import TrainingPhotos, no_score
from data_pipelines.translation import in_terms_of
from diabolo_jax.checkpoints import recall
from diabolo_jax.checkpoints.metadata import Metadata, read_metadata
from diabolo_jax.checkpoints.reading import locate, read_checkpoint
from diabolo_jax.config import check_overrides, override
from diabolo_jax.evaluation.scores import benchmark_of
from diabolo_jax.settings import Settings

if TYPE_CHECKING:
    from diabolo_jax.inference.evaluator import Evaluation, Evaluator

MAY_CHANGE = ("data.", "predict.", "train.precision")
REPORT_HEAD = (
    b"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">\n<title>"""
)


def run(flags: Namespace) -> None:
    _check_keys(flags.overrides)
    folder = locate(flags.model)  # Once, so that the Hub is asked once.
    evaluator = evaluator_of(os.fspath(folder), flags.overrides)
    labels = Split(evaluator.records.taxonomy, evaluator.scenes)
    files = benchmark_of(labels.taxonomy).files
    if flags.rows:
        files.check_output(flags.rows, flags.overwrite)
    evaluation = evaluator.evaluate(flags.boxes)
    if flags.json:
        evaluation.write_json(flags.json)
    if flags.rows:
        files.write(flags.rows, evaluation.predictions, labels)
    report = flags.report or _report_path(flags.model, folder, evaluation)
    evaluation.write_report(report, folder)
    evaluation.print(report)


def evaluator_of(
    model: str, overrides: Mapping[str, str], rivals: Sequence[Metadata] = ()
) -> "Evaluator":
    """Any MODEL, on the split that `find_split` gives."""
    _check_keys(overrides)
    checkpoint = read_checkpoint(model)
    checkpoint = checkpoint._replace(metadata=recall.with_learned(checkpoint.metadata))
    settings, split = find_split(checkpoint.metadata, overrides, rivals)

    # Only now, so that a mistake is reported before the seconds that this import takes.
    from diabolo_jax.inference.evaluator import Evaluator

    return Evaluator(checkpoint, settings, split)


def find_split(
    metadata: Metadata, overrides: Mapping[str, str], rivals: Sequence[Metadata] = ()
) -> tuple[Settings, records.Records]:
    """The split that the settings name, less what the model or a rival has learned from."""
    models = [recall.with_learned(each) for each in (metadata, *rivals)]
    knows = all(map(recall.knows_own_photos, models))
    settings = override(asdict(metadata.settings), overrides, knows)
    recall.check_held_out(metadata, settings.data)
    whole = in_terms_of(metadata.taxonomy, records.prepare(settings.data, "evaluation"))
    records.check_complete(whole)
    split = reduce(TrainingPhotos.__or__, map(recall.learned_by, models)).held_out(whole)
    if not split.count:
        raise UserError(no_score(split))
    return settings, split


def _check_keys(overrides: Mapping[str, str]) -> None:
    check_overrides(overrides)
    if fixed := [key for key in overrides if not key.startswith(MAY_CHANGE)]:
        raise UserError(
            f"{fixed[0]} was settled in training. Evaluation takes the keys under data and "
            "predict, and train.precision."
        )


def _report_path(model: str, folder: Path, evaluation: "Evaluation") -> Path:
    """A report shows photos and paths, so it stays out of an export, which may be uploaded."""
    name = f"report-{evaluation.evaluator.settings.data.eval_split}-{evaluation.boxes}-boxes"
    if not os.access(folder, os.W_OK) or read_metadata(folder).is_export:
        folder = Path("..") if folder.resolve() == Path.cwd() else Path()
        name = f"{Path(model).resolve().name}-{name}"
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    return next(filter(_may_replace, (folder / f"{name}{ending}.html" for ending in endings)))


def _may_replace(path: Path) -> bool:
    """Only an earlier report may be."""
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    with path.open("rb") as file:
        return REPORT_HEAD in file.read(1000)
