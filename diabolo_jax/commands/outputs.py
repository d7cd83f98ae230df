"""Guards the files that a command's flags name for writing."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data_pipelines.errors import UserError
from diabolo_jax.files import refuse_overwriting

READ = ("first", "second", "instances", "interactions")


@contextmanager
def claimed(flags: Namespace) -> Iterator[None]:
    given = vars(flags)
    written = ("json",) if flags.command == "score" else ("json", "rows", "report")
    outputs = [given[name] for name in written if given.get(name)]
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise UserError("--json, --rows and --report name one file twice. Give each its own.")
    names = [given.get(name) for name in (*READ, "model")] + [*flags.overrides.values()]
    names += [*(given.get("boxes") or ()), flags.rows if flags.command == "score" else None]
    inputs = [Path(name).expanduser() for name in names if name and "://" not in os.fspath(name)]
    inputs += [file for folder in inputs for file in folder.glob("m[oe][dt]*.*")]
    for output in outputs:
        refuse_overwriting(output, *inputs)
    yield
