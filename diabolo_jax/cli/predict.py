"""`diabolo predict`: a line of JSON for each photo and frame, and events and pictures if wanted."""

import os
import re
import signal
import sys
import warnings
from argparse import Namespace
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from data_pipelines.errors import UserError
from data_pipelines.media.addresses import check_address, is_address
from diabolo_jax.cli import streams
from diabolo_jax.cli.drawing import Drawing
from diabolo_jax.cli.loading import load_detector
from diabolo_jax.files import is_stdout, is_stream, only_new, replacing
from diabolo_jax.inference.detector import Detector
from diabolo_jax.inference.inputs import find_files, is_video
from diabolo_jax.inference.result import Result
from diabolo_jax.process import stdout_is_unread
from diabolo_jax.settings import Thresholds
from diabolo_jax.video.events import Event
from diabolo_jax.visualization.label_studio import labelling_config, to_task
from diabolo_jax.visualization.output_folder import DRAWN, FRAME, OutputFolder, is_made_here


class Faults:
    """Names each input that cannot be read or drawn, and counts them."""

    count = 0

    def __call__(self, fault: UserError) -> None:
        self.count += 1
        _say(f"diabolo: {fault}")


def run(flags: Namespace) -> None:
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # We have our own limit.
    faults = Faults()
    files = _find_inputs(flags, faults)
    _check(flags, files)
    detector, boxes = load_detector(flags, files, _say)
    if flags.output and flags.format == "label-studio":
        _write_labelling_config(flags.output, detector)
    events = flags.events and streams.EventFile(flags.events)
    drawing = flags.draw and Drawing(
        OutputFolder(flags.draw, flags.inputs), detector.taxonomy.subjects, faults
    )

    def on_event(event: Event) -> None:
        if events:
            events.add(event)
        if drawing:
            drawing.add_event(event)

    with ExitStack() as stack:
        if events:
            stack.callback(events.close)
        results = detector.stream(
            files,
            every=flags.every,
            boxes=boxes,
            threshold=flags.threshold,
            for_drawing=bool(drawing),
            on_fault=faults,
            on_event=on_event,
        )
        results = stack.enter_context(closing(_with_progress(results, files, flags.every)))
        if drawing:
            results = stack.enter_context(closing(drawing.of(results)))
        found_any = _write(results, flags, faults)
        if events and (found_any or not faults.count):
            events.finish()
    if stdout_is_unread():
        sys.exit(128 + signal.SIGPIPE)
    if faults.count:
        raise UserError(f"Done, but for {faults.count:,} of the inputs, named above.")
    if not found_any and flags.threshold is None:
        first = [*asdict(detector.thresholds).items()][:3]
        levels = ", ".join(f"{key} {value:.2g}" for key, value in first)
        _say(f"Nothing passed the model's thresholds ({levels}). A lower --threshold shows more.")


def _find_inputs(flags: Namespace, faults: Faults) -> list[str]:
    if addresses := [*filter(is_address, flags.inputs)]:
        check_address(addresses[0])
        if len(flags.inputs) > 1 or flags.boxes or flags.format != "jsonl":
            raise UserError(
                "A camera or a stream never ends. Give it alone, without --boxes or --format."
            )
        return addresses
    found = list(dict.fromkeys(each for path in flags.inputs for each in find_files(path)))
    files = [each for each in found if isinstance(each, str)]
    missing = [each for each in found if isinstance(each, UserError)]
    if not files:
        raise missing[0]
    for fault in missing:
        faults(fault)
    # On a rerun, `photos/*` also names what the first run wrote there.
    endings = (DRAWN if flags.draw else ()) + ((FRAME,) if flags.frames else ())
    return [file for file in files if not is_made_here(Path(file), endings)] or files


def _check(flags: Namespace, files: list[str]) -> None:
    """Answers mistakes before the model loads."""
    if flags.threshold is not None:
        Thresholds.all_at(flags.threshold)
    if flags.boxes and not Path(flags.boxes.path).expanduser().exists():
        raise UserError(f"--boxes={flags.boxes.path} is no file. Give COCO results or JSON Lines.")
    for folder in (flags.draw, flags.frames):
        if folder and folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file, and the pictures need a folder. Name another.")
    if flags.events and not any(is_video(file) or is_address(file) for file in files):
        raise UserError("Only videos have events. Give one, or drop --events.")
    if flags.format == "label-studio" and not flags.frames and any(map(is_video, files)):
        raise UserError("Label Studio needs a video's frames as photos. Add --frames=DIR.")


def _write_labelling_config(output: Path, detector: Detector) -> None:
    """One that is there is kept, since it may have been given more labels."""
    path, config = output.with_suffix(".xml"), labelling_config(detector.taxonomy).encode()
    if is_stream(output):
        return
    if not os.path.lexists(path):
        with only_new(path), replacing(path) as file:
            file.write(config)
        _say(f"The labelling interface for these tasks is in {path}.")
    elif path.read_bytes() != config:
        _say(f"{path} is kept, though it is not this model's. Delete it to have it written anew.")


def _write(results: Iterator[Result], flags: Namespace, faults: Faults) -> bool:
    """Returns whether anything was found."""
    as_tasks, found_any = flags.format == "label-studio", False
    frames = flags.frames and OutputFolder(flags.frames, flags.inputs)
    files = [each for each in (flags.output, flags.events) if each and not is_stdout(each)]
    only_prints = not (flags.draw or frames or files)

    def items() -> Iterator[streams.Json]:
        nonlocal found_any
        for result in results:
            found_any |= bool(result.instances)
            line = streams.to_line(result, flags.output, frames, faults)
            if not as_tasks:
                yield line
            elif not is_video(line["image"]):  # Or else its frame could not be saved.
                yield to_task(line)
            if only_prints and stdout_is_unread():
                return

    if flags.events and is_stdout(flags.events) and not flags.output:
        deque(items(), 0)
    else:
        streams.write_items(items(), flags.output, as_tasks, is_address(flags.inputs[0]))
    return found_any


def _with_progress(
    results: Generator[Result, None, None], files: list[str], every: int
) -> Generator[Result, None, None]:
    """A video counts as one image until it is opened."""
    total = None if is_address(files[0]) else len(files)
    bar = tqdm(desc="Predicting", total=total, unit="image", leave=False, disable=None)
    with bar, closing(results):
        for result in results:
            if result.frame == 0 and total and not bar.disable:
                from data_pipelines.media.videos import count_frames

                bar.total += max(0, count_frames(Path(str(result.image))) - 1) // every
            if sys.stdout.isatty():
                bar.clear()
            yield result
            bar.update()


def _say(message: str) -> None:
    """A file's name may hold characters that a terminal would obey."""
    tqdm.write(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", message), sys.stderr)
