"""Guards the files that a command's flags name for writing, from before its work until after."""

import errno
import hashlib
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from data_pipelines.errors import UserError
from diabolo_jax.files import TemporaryFile, is_stream, naming, only_new

ENDINGS = {
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "events": (".csv", ".jsonl", ".ndjson"),
    "label-studio": (".json",),
    "json": (".json",),
    "rows": (".json", ".pkl", ".pickle", ".jsonl"),
    "report": (".html", ".htm"),
    "sheet": (".jpg", ".png", ".jpeg"),
}
"""By flag, or for `--output` by format."""
# fmt: off
FORMATS = {
    ".7z", ".arrow", ".bz2", ".csv", ".db", ".docx", ".feather", ".gz", ".h5", ".hdf5", ".mat",
    ".md", ".npy", ".npz", ".ods", ".parquet", ".pdf", ".pt", ".pth", ".py", ".safetensors",
    ".sqlite", ".svg", ".tar", ".tfrecord", ".toml", ".tsv", ".xls", ".xlsx", ".xml", ".xz",
    ".yaml", ".yml", ".zip", ".zst",
}.union(*ENDINGS.values())
"""Endings that promise a format, besides those of photos and videos."""
# fmt: on
SHEET_SIGNATURE = "diabolo prepare"
"""In a sheet's EXIF, to tell it from a user's photo."""


@contextmanager
def guarding_outputs(flags: Namespace) -> Iterator[None]:
    outputs = {name: path for name in flags.outputs if (path := getattr(flags, name))}
    with ExitStack() as held:
        targets: set[Path] = set()
        for name, path in outputs.items():
            with naming(path):
                if is_stream(path):
                    continue
                if path.resolve() in targets:
                    raise UserError(f"Two flags name {path}. Give each its own file.")
                targets.add(path.resolve())
                held.enter_context(locked(path))
                if not _check(name, path, flags):
                    held.enter_context(only_new(path))
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuses a second run on `path`, and says what became of it if this run is interrupted.

    The lock lies in the user's cache, so that a killed run leaves nothing beside its output.
    """
    from data_pipelines.locks import system_lock

    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()
    lock = platformdirs.user_cache_path("diabolo") / "locks" / name
    with reporting_stop(path), ExitStack() as held:
        try:
            if taken := system_lock(str(lock), wait=False):
                held.enter_context(taken)
            held.callback(lock.unlink, missing_ok=True)
        except TimeoutError:
            raise UserError(f"Another run is writing {path}. Name another place.") from None
        except OSError:  # Without a cache, the run that is second to write a new file is refused.
            pass
        yield


@contextmanager
def reporting_stop(path: Path) -> Iterator[None]:
    """Notes on Ctrl-C or SIGTERM what became of `path`."""

    def version() -> int | None:
        return path.stat().st_mtime_ns if os.path.exists(path) else None  # noqa: PTH110

    before = version()
    try:
        yield
    except KeyboardInterrupt as stop:
        state = "is not written" if version() == before else "holds what was finished"
        stop.add_note(f"Stopped. {path} {state}.")
        raise


def _check(name: str, path: Path, flags: Namespace) -> bool:
    """Raises unless the flag `name` may write `path`. Returns whether it may replace a file."""
    if path.is_dir():
        raise UserError(f"--{name}={path} is a folder. Name a file.")
    if exists := path.exists():
        from diabolo_jax.cli.protected import refuse_input

        refuse_input(path, flags)
    _check_ending(name, path, ENDINGS[flags.format if name == "output" else name])
    replace = flags.overwrite or (name == "sheet" and _is_sheet(path))
    if exists and not replace:
        raise UserError(f"--{name}={path} exists. Name another file, or add --overwrite.")
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    with TemporaryFile(path.resolve().parent):  # The folder takes a file.
        return replace


def _check_ending(name: str, path: Path, endings: tuple[str, ...]) -> None:
    from diabolo_jax.inference.inputs import is_media

    for each in (path, path.resolve()):
        ending = each.suffix.lower()
        if ending not in endings and (name == "sheet" or ending in FORMATS or is_media(each)):
            raise UserError(
                f"--{name}={path} would not hold what its name says. "
                f"End it in {' or '.join(endings[:2])}."
            )


def _is_sheet(path: Path) -> bool:
    from PIL import ExifTags, Image

    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as picture:
        return picture.getexif().get(ExifTags.Base.Software) == SHEET_SIGNATURE
    return False
