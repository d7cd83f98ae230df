"""What `predict` makes of a stream of results: lines, tasks, drawn pictures and saved frames."""

import json
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from data_pipelines.errors import UserError
from diabolo_jax.cli.outputs import reporting_stop
from diabolo_jax.files import GrowingFile, is_stream, replacing
from diabolo_jax.inference.result import Result
from diabolo_jax.visualization.output_folder import DRAWN_PHOTO, DRAWN_VIDEO, FRAME, OutputFolder

Json = dict[str, Any]
OnFault = Callable[[UserError], object]


def drawing(
    results: Iterable[Result], folder: OutputFolder, on_fault: OnFault
) -> Generator[Result, None, None]:
    """Passes every result on, and draws those that can be. Closing it drops an unfinished video."""
    by_file = groupby(results, lambda result: (str(result.image), result.frame is not None))
    for (source, is_video), of_one_file in by_file:
        if is_video:
            yield from _drawing_video(of_one_file, folder, source, on_fault)
            yield from of_one_file  # What is left after a fault.
        for result in of_one_file:
            yield result
            with _catching(on_fault):
                folder.file(source, DRAWN_PHOTO).save(result.draw())


def to_line(
    result: Result, output: Path | None, frames: OutputFolder | None, on_fault: OnFault
) -> Json:
    """The result as a line of a label file at `output`: paths start at that file's folder.

    Training reads photos, so with `frames` a frame is saved as one, in its video's group.
    """
    line, source = result.to_json(), str(result.image)
    line["image"] = _path_from(output, source)
    if frames and result.frame is not None:
        with _catching(on_fault):
            photo = result.photo()
            saved = frames.file(source, f".{result.frame:06}{FRAME}", photo.tobytes()).save(photo)
            line |= {"image": _path_from(output, str(saved)), "group": line["image"]}
    return line


def write_items(items: Iterator[Json], output: Path | None, as_list: bool) -> None:
    """As JSON Lines, or one list. Without any item, nothing is written.

    A new file of lines grows line by line. Any other file takes its place once it is whole.
    """
    # A name that is not UTF-8 comes out in JSON's own escapes.
    texts = (json.dumps(x, ensure_ascii=False).encode(errors="backslashreplace") for x in items)
    if not (first := next(texts, None)):
        return
    pieces: Iterator[bytes] = (text + b"\n" for text in chain([first], texts))
    if as_list:
        pieces = chain([b"[\n" + first], (b",\n" + text for text in texts), [b"\n]\n"])
    elif output and not output.exists():
        growing = GrowingFile(output, next(pieces))
        for piece in pieces:
            growing.write(piece)
        return growing.flush()
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        for piece in pieces:
            file.write(piece)
            file.flush()


def _drawing_video(
    frames: Iterator[Result], folder: OutputFolder, source: str, on_fault: OnFault
) -> Iterator[Result]:
    from diabolo_jax.visualization.video_writer import VideoWriter

    output = folder.file(source, DRAWN_VIDEO)
    with reporting_stop(output.path), closing(VideoWriter(output)) as video:
        for result in frames:
            yield result
            try:
                video.add(result.draw(), result.time or 0)
            except UserError as fault:
                on_fault(fault)
                return
        with _catching(on_fault):
            video.finish()


@contextmanager
def _catching(on_fault: OnFault) -> Iterator[None]:
    try:
        yield
    except UserError as fault:
        on_fault(fault)


def _path_from(output: Path | None, path: str) -> str:
    """Through real folders, since `..` does not lead back out of a link."""
    if output is None or is_stream(output):
        return path
    way = os.path.relpath(Path(path).parent.resolve(), output.parent.resolve())
    return Path(way, Path(path).name).as_posix()
