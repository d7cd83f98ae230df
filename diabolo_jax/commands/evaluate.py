"""`diabolo evaluate`: a saved model's scores on its evaluation split."""

import os
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipelines import records
from data_pipelines.errors import UserError
from data_pipelines.readers.boxes.source import BoxSource
from data_pipelines.translation import in_terms_of
from diabolo_jax.config import check_overrides, override
from diabolo_jax.evaluation.rows import write_rows
from diabolo_jax.saved.description import Description, read_description
from diabolo_jax.saved.stored import locate, read_stored
from diabolo_jax.settings import Settings

if TYPE_CHECKING:
    from diabolo_jax.inference.evaluator import Evaluation

MAY_CHANGE = ("data.", "predict.", "train.precision")


def run(flags: Namespace) -> None:
    _check_keys(flags.overrides)
    folder = locate(flags.model)  # Once, so that the Hub is asked once.
    evaluation = evaluate(os.fspath(folder), flags.overrides, flags.boxes)
    evaluation.print()
    if flags.json:
        evaluation.write_json(flags.json)
    if flags.rows:
        write_rows(flags.rows, evaluation.predictions, evaluation.evaluator.records.taxonomy)
    evaluation.write_report(flags.report or _report_path(flags.model, folder, evaluation), folder)


def evaluate(model: str, overrides: Mapping[str, str], boxes: BoxSource | None) -> "Evaluation":
    """Any MODEL, on the split that its settings name once the overrides are applied."""
    _check_keys(overrides)
    stored = read_stored(model)
    settings, split = find_split(stored.description, overrides)

    # Only now, so that a mistake is reported before the seconds that these imports take.
    from diabolo_jax.devices import data_mesh
    from diabolo_jax.inference.evaluator import Evaluator
    from diabolo_jax.saved.model import SavedModel

    saved = SavedModel.from_stored(stored)
    return Evaluator(saved.model, settings, split, data_mesh()).evaluate(saved, boxes)


def find_split(
    description: Description, overrides: Mapping[str, str]
) -> tuple[Settings, records.Records]:
    settings = override(asdict(description.settings), overrides)
    return settings, in_terms_of(description.taxonomy, records.prepare(settings.data, "evaluation"))


def _check_keys(overrides: Mapping[str, str]) -> None:
    check_overrides(overrides)
    if fixed := [key for key in overrides if not key.startswith(MAY_CHANGE)]:
        raise UserError(
            f"{fixed[0]} was settled in training. Evaluation takes the keys under data and "
            "predict, and train.precision."
        )


def _report_path(model: str, folder: Path, evaluation: "Evaluation") -> Path:
    """A report shows photos and paths, so it stays out of an export, which may be uploaded."""
    name = f"report-{evaluation.evaluator.settings.data.eval_split}-{evaluation.boxes}-boxes.html"
    if os.access(folder, os.W_OK) and not read_description(folder).is_export:
        return folder / name
    here = Path("..") if folder.resolve() == Path.cwd() else Path()
    return here / f"{Path(model).resolve().name}-{name}"
