"""`diabolo evaluate`: a saved model's scores on its evaluation split."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from data_pipelines import records
from data_pipelines.errors import UserError
from diabolo_jax.config import override
from diabolo_jax.devices import data_mesh
from diabolo_jax.evaluation.files import refuse_overwriting
from diabolo_jax.evaluation.rows import write_rows
from diabolo_jax.inference.evaluator import Evaluator
from diabolo_jax.saved.description import FILE
from diabolo_jax.saved.model import load_model
from diabolo_jax.training.history import METRICS

MAY_CHANGE = ("data.", "predict.", "train.precision")


class Outputs(NamedTuple):
    json: Path | None
    rows: Path | None
    report: Path | None


def run(model: Path, overrides: Mapping[str, str], boxes: str | None, outputs: Outputs) -> None:
    if fixed := [key for key in overrides if not key.startswith(MAY_CHANGE)]:
        raise UserError(
            f"{fixed[0]} was settled in training. Evaluation takes the keys under data and "
            "predict, and train.precision."
        )
    named = [output for output in outputs if output]
    if len({output.resolve() for output in named}) < len(named):
        raise UserError("--json, --rows and --report name one file twice. Give each its own.")
    for output in named:
        refuse_overwriting(output, model / FILE, model / METRICS, Path(boxes or model).expanduser())
    saved = load_model(model)
    settings = override(asdict(saved.description.settings), overrides)
    split = records.prepare(settings.data, "evaluation")
    evaluation = Evaluator(saved.model, settings, split, data_mesh()).evaluate(saved, boxes)
    evaluation.print()
    if outputs.json:
        evaluation.write_json(outputs.json)
    if outputs.rows:
        write_rows(outputs.rows, evaluation.predictions, split.taxonomy)
    folder = model if os.access(model, os.W_OK) else Path()
    name = f"report-{settings.data.eval_split}-{evaluation.boxes}-boxes.html"
    evaluation.write_report(outputs.report or folder / name, model)
