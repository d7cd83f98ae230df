"""What `predict` makes of a stream of results: lines, tasks, events and saved frames."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from data_pipelines.errors import UserError
from data_pipelines.media.addresses import is_address
from diabolo_jax.files import GrowingFile, is_stream, replacing
from diabolo_jax.inference.result import Result
from diabolo_jax.video import table
from diabolo_jax.video.events import Event
from diabolo_jax.visualization.output_folder import FRAME, OutputFolder

Json = dict[str, Any]
OnFault = Callable[[UserError], object]


class EventFile:
    """It takes the place of `path` at the first event, and then grows row by row."""

    def __init__(self, path: Path) -> None:
        is_csv = path.suffix.lower() not in (".jsonl", ".ndjson")
        self._header, self._row = (
            (table.CSV_HEADER, table.csv_row) if is_csv else (b"", table.json_line)
        )
        self._path, self._opened = path, ExitStack()
        self._file: GrowingFile | BinaryIO | None = None

    def add(self, event: Event) -> None:
        self._write(self._row(event))

    def finish(self) -> None:
        """A video without events still gets its table."""
        self._write(b"")

    def close(self) -> None:
        self._opened.close()

    def _write(self, row: bytes) -> None:
        if self._file is None:
            if is_stream(self._path):
                self._file = self._opened.enter_context(replacing(self._path))
            else:
                self._file = GrowingFile(self._path)
            row = self._header + row
        self._file.write(row)
        if not isinstance(self._file, GrowingFile):  # That would wait for the disk.
            self._file.flush()


def to_line(
    result: Result, output: Path | None, frames: OutputFolder | None, on_fault: OnFault
) -> Json:
    """The result as a line of a label file at `output`: paths start at that file's folder.

    Training reads photos, so with `frames` a frame is saved as one, in its video's group.
    """
    line, source = result.to_json(), str(result.image)
    line["image"] = _path_from(output, source)
    if frames and result.frame is not None:
        with catching(on_fault):
            photo = result.photo()
            saved = frames.file(source, f".{result.frame:06}{FRAME}", photo.tobytes()).save(photo)
            line |= {"image": _path_from(output, str(saved)), "group": line["image"]}
    return line


def write_items(items: Iterator[Json], output: Path | None, as_list: bool, is_live: bool) -> None:
    """As JSON Lines, or one list. Without any item, nothing is written.

    A new file of lines grows line by line, as does one that would never be whole. Any other
    file takes its place once it is whole.
    """
    # A name that is not UTF-8 comes out in JSON's own escapes.
    texts = (json.dumps(x, ensure_ascii=False).encode(errors="backslashreplace") for x in items)
    if not (first := next(texts, None)):
        return
    pieces: Iterator[bytes] = (text + b"\n" for text in chain([first], texts))
    if as_list:
        pieces = chain([b"[\n" + first], (b",\n" + text for text in texts), [b"\n]\n"])
    elif output and (not output.exists() or (is_live and not is_stream(output))):
        growing = GrowingFile(output, next(pieces))
        for piece in pieces:
            growing.write(piece)
        return growing.flush()
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        for piece in pieces:
            file.write(piece)
            file.flush()


@contextmanager
def catching(on_fault: OnFault) -> Iterator[None]:
    try:
        yield
    except UserError as fault:
        on_fault(fault)


def _path_from(output: Path | None, path: str) -> str:
    """Through real folders, since `..` does not lead back out of a link."""
    if output is None or is_stream(output) or is_address(path):
        return path
    way = os.path.relpath(Path(path).parent.resolve(), output.parent.resolve())
    return Path(way, Path(path).name).as_posix()
