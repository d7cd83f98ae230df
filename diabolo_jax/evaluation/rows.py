"""Prediction rows, the layout that the official scripts read, as JSON or as a pickle."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation import pickles
from diabolo_jax.evaluation.columns import Columns, PredictionRow, score_keys
from diabolo_jax.evaluation.lines import holds_lines, read_predicted_lines
from diabolo_jax.evaluation.predictions import Predictions
from diabolo_jax.files import replacing

_NO_TRIPLET = [np.nan] * 5
_TAKEN = object()


def read_results(path: Path, labels: Split) -> Predictions:
    """Rows, or `predict`'s lines."""
    if holds_lines(path):
        return read_predicted_lines(path, labels.scenes, labels.taxonomy)
    return read_rows(path, labels.taxonomy)


def write_results(path: Path, predictions: Predictions, labels: Split) -> None:
    write_rows(path, predictions, labels.taxonomy)


def check_output(path: Path, _overwrite: bool) -> None:
    if path.is_dir():
        raise UserError(f"--rows={path} is a folder. Name a file.")
    if path.suffix.lower() == ".jsonl":
        raise UserError(
            f"--rows={path} would not hold what its name says. End it in .json or .pkl."
        )


def read_rows(path: Path, taxonomy: Taxonomy) -> Predictions:
    """Reads JSON if the name ends in `.json`, and a pickle otherwise."""
    columns, collecting = Columns(path, taxonomy), gc.isenabled()
    gc.disable()  # Rows are millions of small lists, which it would search many times.
    try:
        for number, row in enumerate(_load(path, columns), start=1):
            if row is not _TAKEN:
                columns.add(row, number)
    finally:
        if collecting:
            gc.enable()
    return columns.predictions()


def write_rows(path: Path, predictions: Predictions, taxonomy: Taxonomy) -> None:
    """Writes JSON if the name ends in `.json`, and otherwise a pickle of built-in types alone."""
    encode = _json_list if _is_json(path) else pickles.encode_list
    with replacing(path) as file:
        file.writelines(encode(_rows(predictions, taxonomy)))


def _json_list(rows: Iterable[PredictionRow]) -> Iterator[bytes]:
    yield b"["
    for index, row in enumerate(rows):
        yield (b",\n" if index else b"") + json.dumps(row, separators=(",", ":")).encode()
    yield b"]\n"


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _load(path: Path, columns: Columns) -> Sequence[Any]:
    """The file's list. JSON rows are taken into `columns` while parsing, so they never pile up."""

    def take(row: PredictionRow) -> object:
        if "person_box" not in row:
            return row
        columns.add(row, len(columns.ids) + 1)
        return _TAKEN

    try:
        with path.open("rb") as file:
            rows = json.load(file, object_hook=take) if _is_json(path) else pickles.load(file)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Name a file of rows.") from None
    except UserError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        if _is_json(path):
            raise UserError(f"Cannot read {path} as JSON: {error}. Mend it there.") from None
        raise UserError(
            f"Cannot read {path} as a pickle: {error}. Pickle only lists, dicts, numbers and NumPy "
            "arrays, or give JSON under a name that ends in .json."
        ) from None
    if not isinstance(rows, list | tuple):
        raise UserError(f"{path} must hold a list of rows, one for each detected person.")
    return rows


def _rows(predictions: Predictions, taxonomy: Taxonomy) -> Iterator[PredictionRow]:
    agent_keys, role_keys = score_keys(taxonomy)
    for index, by_role in enumerate(_triplets_by_row(predictions, len(role_keys))):
        person = {
            "image_id": np.asarray(predictions.image_ids[index]).item(),
            "person_box": predictions.person_boxes[index].tolist(),
        }
        agents = dict(zip(agent_keys, predictions.agent_scores[index].tolist(), strict=True))
        if taxonomy.protocol.several_targets:
            yield person | agents | dict(zip(role_keys, by_role, strict=True))
            continue
        # Such a row holds one target a role, so further ones go in rows that score no verb.
        for layer in list(zip_longest(*by_role, fillvalue=_NO_TRIPLET)) or [()]:
            yield person | agents | dict(zip(role_keys, layer, strict=True))
            agents = dict.fromkeys(agent_keys, np.nan)


def _triplets_by_row(predictions: Predictions, roles: int) -> Iterator[list[list[list[float]]]]:
    """For each row and each role, at least one `[x1, y1, x2, y2, score]`."""
    order = np.argsort(predictions.triplet_rows, kind="stable")
    ends = np.bincount(predictions.triplet_rows, minlength=len(predictions.image_ids)).cumsum()
    for triplets in np.split(order, ends)[:-1]:
        by_role: list[list[list[float]]] = [[] for _ in range(roles)]
        values = np.c_[predictions.target_boxes[triplets], predictions.triplet_scores[triplets]]
        for role, triplet in zip(predictions.triplet_roles[triplets], values.tolist(), strict=True):
            by_role[role].append(triplet)
        yield [each or [_NO_TRIPLET] for each in by_role]
