"""`diabolo table`: runs and files of results as one table for a paper."""

import glob
import os
import re
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from data_pipelines.datasets.source import Split
from data_pipelines.errors import UserError
from data_pipelines.formats.files import read_json
from diabolo_jax.checkpoints.history import EVALUATION, read_history
from diabolo_jax.checkpoints.metadata import FILE, read_metadata
from diabolo_jax.cli.score import check_label_flags, named_labels, score_file
from diabolo_jax.evaluation.paper_table import FORMATS, PaperTable, Result, holds_scores
from diabolo_jax.settings import Settings

LARGEST_SCORES = 16 << 20
"""Bytes. A larger file holds predictions."""


class Run(NamedTuple):
    path: Path
    result: Result
    settings: Settings | None = None

    @property
    def experiment(self) -> object:
        """The same for runs that differ only in their seed, and in where their data lay."""
        if not self.settings:
            return self.path
        return replace(self.settings, seed=0, data=replace(self.settings.data, root="", records=""))


def run(flags: Namespace) -> None:
    @cache
    def labels() -> Split:
        check_label_flags(flags)
        return named_labels(flags)

    groups: dict[object, list[Run]] = defaultdict(list)
    for name, path in (each for argument in flags.results for each in _named_paths(argument)):
        found = _read(path, labels)
        groups[name or found.experiment].append(found)
    has_flags = flags.interactions or flags.overrides or flags.scenario != "original"
    if has_flags and not labels.cache_info().currsize:
        raise UserError("Labels are for files of predictions, and these are all scores. Drop them.")
    names = [key if isinstance(key, str) else _name(runs) for key, runs in groups.items()]
    rows = {}
    for name, (key, runs) in zip(names, groups.items(), strict=True):
        _check_distinct(name, runs)
        is_clear = name == key or names.count(name) == 1
        rows[name if is_clear else str(runs[0].path)] = [each.result for each in runs]
    sys.stdout.buffer.write(FORMATS[flags.format](PaperTable.of(rows)).encode(errors="replace"))


def _named_paths(argument: str) -> Iterator[tuple[str, Path]]:
    """The shell expands neither `~` nor `*` after an equals sign."""
    name, _, pattern = ("", "", argument) if os.path.lexists(argument) else argument.partition("=")
    name, pattern = (name, pattern) if pattern else ("", name)
    path = Path(pattern).expanduser()
    if not (paths := [path] if path.exists() else sorted(glob.glob(str(path)))):  # noqa: PTH207
        raise UserError(f"There is no {pattern}. Give a work folder, or a file of results.")
    return ((" ".join(name.split()), Path(each)) for each in paths)


def _read(path: Path, labels: Callable[[], Split]) -> Run:
    if (path / FILE).is_file():
        settings, steps = read_metadata(path).settings, [x["step"] for x in read_history(path)]
        if not (path / EVALUATION).is_file() or (steps and max(steps) < settings.train.steps):
            raise UserError(
                f"{path} has no final scores. Finish its training, or give the file that "
                f"`diabolo evaluate {path} --json=FILE` writes."
            )
        return Run(path, read_json(path / EVALUATION, dict[str, Any], "scores"), settings)
    if path.is_file() and path.stat().st_size < LARGEST_SCORES:
        with suppress(UserError):
            if holds_scores(content := read_json(path, dict[str, Any], "scores")):
                return Run(path, content)
    try:
        split = labels()
    except UserError as error:
        raise UserError(f"{path} holds no scores, so it is read as predictions. {error}") from None
    return Run(path, score_file(path, split).to_json())


def _name(runs: list[Run]) -> str:
    """`d3` for `d3-seed0` and `d3-seed1`, or for `d3/0` and `d3/1`."""
    paths = [each.path.resolve() for each in runs]
    if len(paths) == 1:
        first = paths[0].parent if paths[0].name == EVALUATION else paths[0]
        return " ".join((first.stem if first.is_file() else first.name).split())
    shared = os.path.commonprefix(paths)  # noqa: RUF071
    return " ".join(Path(re.sub(r"[\W_]+(seed|s)?[\W_]*\d*$", "", shared)).name.split())


def _check_distinct(name: str, runs: list[Run]) -> None:
    """A run that counted twice would shrink the deviation."""
    keys = Counter(
        (x.experiment, x.settings.seed) if x.settings else x.path.resolve() for x in runs
    )
    if len(keys) < len(runs):
        raise UserError(
            f"{name} has the same run, or the same seed, twice. Drop one, or give each its own "
            "row with NAME=PATH."
        )
