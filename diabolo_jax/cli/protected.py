"""The files that a command reads or a model rests on, which not even `--overwrite` replaces."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from data_pipelines.formats.own.label_file import LabelFile
from data_pipelines.settings import DataSettings
from diabolo_jax.checkpoints.history import METRICS
from diabolo_jax.checkpoints.metadata import FILE, TENSORS, read_metadata
from diabolo_jax.checkpoints.reading import locate
from diabolo_jax.config import load_config
from diabolo_jax.inference.inputs import find_files

MODELS = ("model", "first", "second")
OF_A_MODEL = (FILE, TENSORS, METRICS, "checkpoints")
RELEASES = ("coco", "v-coco", "h2o", "hico", "hico_20160224_det", "hicodet")
DATA_PATHS = ("root", "labels", "photos", "taxonomy", "pairs", "lexicon")


def refuse_input(output: Path, flags: Namespace) -> None:
    """Raises if `output`, which exists, is an input or lies in one, under any name."""
    written = Path(os.path.abspath(output))  # noqa: PTH100
    places = {_identity(each) for each in (output, *written.parents, *output.resolve().parents)}
    for path in _inputs(flags):
        if (identity := _identity(path)) and identity in places:
            raise UserError(
                f"Writing {output} would overwrite the input {path}. Name another file."
            )


def _inputs(flags: Namespace) -> Iterator[Path]:
    """A folder among them stands for all that is in it."""
    given = vars(flags)
    yield from flags.imports
    files = {"config", "instances", "interactions", "rows", "find_file"}.difference(flags.outputs)
    yield from (Path(given[name]).expanduser() for name in files if given.get(name))
    for path in given.get("inputs", ()):
        yield from (Path(each) for each in find_files(Path(path)) if isinstance(each, str))
    for name in filter(None, given.get("boxes") or ()):
        path = Path(name).expanduser()
        yield from path.rglob("*.txt") if path.is_dir() else [path]
        yield from (folder / "classes.txt" for folder in path.absolute().parents)

    datasets = [DataSettings(**load_config(flags.config).data)] if "config" in given else []
    for model in (_folder(given[name]) for name in MODELS if name in given):
        yield from (model / name for name in OF_A_MODEL) if model.is_dir() else [model]
        with suppress(UserError, OSError):  # The command itself reports what cannot be read.
            datasets.append(read_metadata(model).settings.data)
    paths = {key: path for key in DATA_PATHS if (path := flags.overrides.get(f"data.{key}"))}
    for data in {*datasets, *(replace(each, **paths) for each in (*datasets, DataSettings()))}:
        yield from _of_dataset(data)


def _folder(model: str) -> Path:
    return Path(model) if "://" in model else locate(model)


def _of_dataset(data: DataSettings) -> Iterator[Path]:
    # Where a registered dataset keeps its files is not known, so all of its root is an input.
    folders = RELEASES if data.dataset in DATASETS.built_in else ("",)
    yield from (Path(data.root, name).expanduser() for name in folders)
    files = data.labels, data.taxonomy, data.pairs, data.lexicon
    yield from (Path(name).expanduser() for name in files if name)
    with suppress(UserError, OSError):
        yield from (entry.photo for entry in LabelFile(data).entries)


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = path.stat()
        return found.st_dev, found.st_ino
    return None
