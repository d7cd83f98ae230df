"""Writing results so that nothing is lost."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from data_pipelines.errors import UserError


def refuse_overwriting(output: Path, *inputs: Path) -> None:
    """Raises if `output` is one of the inputs, under any name."""
    for path in inputs:
        if output.exists() and path.exists() and output.samefile(path):
            raise UserError(
                f"Writing {output} would overwrite the input {path}. Name another file."
            )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    # A device or a pipe, such as /dev/stdout, is written to and never replaced.
    in_place = path.is_symlink() or (path.exists() and not path.is_file())
    partial = path if in_place else path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
        if not in_place:
            partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
    finally:
        if not in_place and partial.exists():
            partial.unlink()


def write_json(path: Path, content: object) -> None:
    with replacing(path) as file:
        file.write(f"{json.dumps(content, indent=2)}\n".encode())
