"""The `diabolo` program: it parses the flags, runs a command, and reports a user's mistake."""

import importlib
import runpy
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.media.addresses import hide_secrets
from diabolo_jax.cli.flags import OVERRIDE, box_source, build_parser, split_overrides
from diabolo_jax.cli.outputs import guarding_outputs
from diabolo_jax.process import Terminated, outlive_readers, tune_process, unwinding_on_sigterm

WITHOUT_CONFIG = ("predict", "export")
OUT_OF_MEMORY = (
    "Raise train.accumulate or set train.remat=True, which keep the batch, or lower "
    "data.image_size. `diabolo train --dry-run` prints the memory that a config needs."
)


def dispatch(arguments: Sequence[str]) -> None:
    others, overrides = split_overrides(arguments)
    if others and others[0].startswith("--") and others[0] not in ("--help", "--version"):
        others.insert(0, "train")
    flags = build_parser().parse_args(others or ["--help"])
    if overrides and flags.command in WITHOUT_CONFIG:
        raise UserError(
            f"`diabolo {flags.command}` reads no config. Drop {OVERRIDE}{min(overrides)}."
        )
    flags.overrides = overrides
    if "boxes" in flags:
        flags.boxes = box_source(flags)
    tune_process(training=flags.command in ("train", "demo"))
    flags.imports = [path for name in flags.imports if (path := import_code(name))]
    # Only the command that runs is imported, so that help and mistakes are answered at once.
    with guarding_outputs(flags):
        importlib.import_module(f"diabolo_jax.cli.{flags.command}").run(flags)


def import_code(name: str) -> Path | None:
    """Runs the user's file or module. Returns its file, which a namespace package lacks."""
    try:
        if name.endswith(".py") or "/" in name:
            runpy.run_path(str(path := Path(name).expanduser()))
            return path
        file = getattr(importlib.import_module(name), "__file__", None)
        return Path(file) if file else None
    except Exception as error:  # It is the user's own code.
        raise UserError(
            f"--import={name} failed with {type(error).__name__}: {error}\n"
            "Give a Python file or an installed module that runs without error."
        ) from error


def main(arguments: Sequence[str] | None = None) -> int:
    outlive_readers()
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with unwinding_on_sigterm():
            dispatch(arguments)
    except (UserError, OSError) as error:
        print(f"diabolo: {hide_secrets(str(error), arguments)}", file=sys.stderr)
        return 1
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print(f"diabolo: {str(error).splitlines()[0]}\n{OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        for note in getattr(stop, "__notes__", ()):
            print(f"diabolo: {note}", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
    return 0


if __name__ == "__main__":
    sys.exit(main())
