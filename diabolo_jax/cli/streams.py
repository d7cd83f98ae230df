"""What `predict` makes of a stream of results: lines, tasks, drawn pictures and saved frames."""

import json
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar

from data_pipelines.errors import UserError
from diabolo_jax.files import GrowingFile, is_stream, replacing, reporting_stop
from diabolo_jax.inference.result import Result
from diabolo_jax.visualization.output_folder import DRAWN_VIDEO, OutputFolder

T = TypeVar("T")
Json = dict[str, Any]
OnFault = Callable[[UserError], object]


def drawing(
    results: Iterable[Result], gallery: OutputFolder, on_fault: OnFault
) -> Generator[Result, None, None]:
    """Passes every result on, and draws those that can be. Closing it drops an unfinished video."""
    by_file = groupby(results, lambda result: (str(result.image), result.frame is not None))
    for (source, is_video), of_one_file in by_file:
        if is_video:
            yield from _drawing_video(of_one_file, gallery, source, on_fault)
            continue
        for result in of_one_file:
            yield result
            _succeeds(lambda x: gallery.save_drawing(x.draw(), str(x.image)), result, on_fault)


def to_line(
    result: Result, output: Path | None, frames: OutputFolder | None, on_fault: OnFault
) -> Json:
    """The result as a line of a label file at `output`: paths start at that file's folder.

    Training reads photos, so with `frames` a frame is saved as one, in its video's group.
    """
    line, source = result.to_json(), str(result.image)
    line["image"] = _path_from(output, source)
    if frames and result.frame is not None:
        try:
            saved = frames.save_frame(result.photo(), source, result.frame)
            line |= {"image": _path_from(output, str(saved)), "group": line["image"]}
        except UserError as fault:
            on_fault(fault)
    return line


def write_items(items: Iterator[Json], output: Path | None, as_list: bool) -> None:
    """As JSON Lines, or one list. Without any item, nothing is written.

    A new file of lines grows line by line. Any other file takes its place once it is whole.
    """
    # A name that is not UTF-8 comes out in JSON's own escapes.
    texts = (json.dumps(x, ensure_ascii=False).encode(errors="backslashreplace") for x in items)
    pieces = _listed(texts) if as_list else (text + b"\n" for text in texts)
    if not (first := next(pieces, None)):
        return
    if output and not as_list and not output.exists():
        growing = GrowingFile(output, first)
        for piece in pieces:
            growing.write(piece)
        return growing.flush()
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        for piece in chain([first], pieces):
            file.write(piece)
            file.flush()


def _drawing_video(
    frames: Iterator[Result], gallery: OutputFolder, source: str, on_fault: OnFault
) -> Iterator[Result]:
    from diabolo_jax.visualization.video_writer import VideoWriter

    place = gallery.place(source, DRAWN_VIDEO)
    with reporting_stop(place.path), closing(VideoWriter(place)) as video:
        for result in frames:
            yield result
            if not _succeeds(lambda x: video.add(x.draw(), x.time or 0), result, on_fault):
                break
        else:
            _succeeds(VideoWriter.finish, video, on_fault)
    yield from frames


def _succeeds(action: Callable[[T], object], argument: T, on_fault: OnFault) -> bool:
    try:
        action(argument)
    except UserError as fault:
        on_fault(fault)
        return False
    return True


def _listed(texts: Iterable[bytes]) -> Iterator[bytes]:
    before = b"[\n"
    for text in texts:
        yield before + text
        before = b",\n"
    if before == b",\n":
        yield b"\n]\n"


def _path_from(output: Path | None, path: str) -> str:
    """Through real folders, since `..` does not lead back out of a link."""
    if output is None or is_stream(output):
        return path
    way = os.path.relpath(Path(path).parent.resolve(), output.parent.resolve())
    return Path(way, Path(path).name).as_posix()
