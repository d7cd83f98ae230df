"""Times `diabolo predict` and `Detector.stream` against the model's own time, and weighs them.

Each runs in a process of its own. That is stopped now and then while another times the bare
model, so that a machine whose speed drifts treats both alike. Needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from data_pipelines.media.photos import Size
from diabolo_jax.process import tune_process

API = """
import sys
from diabolo_jax import Detector
for result in Detector.load(sys.argv[1]).stream(sys.argv[2]):
    print(len(result.to_json()), flush=True)
"""
WAYS = {
    "command": [sys.executable, "-m", "diabolo_jax.main", "predict"],
    "api": [sys.executable, "-c", API],
}
PHOTO, THUMBNAIL = (640, 480), (160, 120)
RESULTS_A_TURN, CALLS_A_TURN = 50, 5
DISTINCT_PHOTOS = 20


class Run(NamedTuple):
    first_seconds: float
    """From starting the process to its first result."""
    seconds_each: float
    """From there on."""
    model_seconds: float
    peak_bytes: int


def scenery(size: Size, seed: int) -> Image.Image:
    """Noise at several scales, which takes about as many bytes in a JPEG as a photo does."""
    rng = np.random.default_rng(seed)
    picture = Image.new("RGB", size)
    for cell, weight in ((64, 1), (8, 0.3), (2, 0.15)):
        noise = rng.integers(0, 256, (size[1] // cell, size[0] // cell, 3), np.uint8)
        picture = Image.blend(picture, Image.fromarray(noise).resize(size), weight)
    return picture


def write_photos(home: Path, count: int, size: Size) -> Path:
    folder = Path(tempfile.mkdtemp(dir=home))
    for index in range(count):
        if index < DISTINCT_PHOTOS:
            scenery(size, index).save(folder / f"{index}.jpg", quality=92)
        else:
            (folder / f"{index}.jpg").hardlink_to(folder / f"{index % DISTINCT_PHOTOS}.jpg")
    return folder


def write_video(home: Path, count: int, size: Size) -> Path:
    """A slow pan, in H.264."""
    path, view = Path(tempfile.mkdtemp(dir=home), "clip.mp4"), np.asarray(scenery(size, 0))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast"})
        stream.codec_context.width, stream.codec_context.height = size
        for index in range(count):
            frame = av.VideoFrame.from_ndarray(np.roll(view, 3 * index, 1), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_random_model(folder: Path, detector: str, side: int) -> str:
    """An export with H2O's verbs."""
    from benchmarks.checkpoints import as_checkpoint
    from data_pipelines.datasets.h2o.taxonomy import H2O
    from data_pipelines.settings import DataSettings
    from diabolo_jax.export.folder import export_files, write_folder
    from diabolo_jax.models.diabolo import Diabolo
    from diabolo_jax.settings import ModelSettings, PredictSettings, Settings

    settings = Settings(
        data=DataSettings(image_size=side),
        model=ModelSettings(detector),
        predict=PredictSettings(500, max_instances=20) if detector == "tiny" else PredictSettings(),
    )
    checkpoint = as_checkpoint(Diabolo(settings.model, H2O), settings)._replace(folder=folder)
    write_folder(folder, export_files(checkpoint, stablehlo=False))
    return str(folder)


@cache
def bare_model(model: str) -> tuple[Callable[[], object], int]:
    """A call on letterboxed images that are ready, and how many it takes."""
    import jax

    from diabolo_jax.inference.predictor import Predictor

    predictor = Predictor.load(model)
    batch, side = predictor.batch_size, predictor.metadata.settings.data.image_size
    images = np.stack([np.asarray(scenery((side, side), 0))] * batch)
    extents = np.full((batch, 2), side, np.float32)
    return lambda: jax.block_until_ready(predictor(images, extents)), batch


def time_model(model: str) -> float:
    call, batch = bare_model(model)
    call()  # The other process has just had the caches.
    return timeit.timeit(call, number=CALLS_A_TURN) / CALLS_A_TURN / batch


@contextmanager
def model_timer(model: str, way: str) -> Iterator[Callable[[], float]]:
    """In a process whose allocator is as that way has it: only the command tunes its own."""
    tuning = tune_process if way == "command" else None
    with multiprocessing.get_context("spawn").Pool(1, tuning) as pool:
        pool.apply(time_model, (model,))  # The first time, this fills the cache of programs.
        yield lambda: pool.apply(time_model, (model,))


def run(way: str, model: str, source: Path, count: int, timer: Callable[[], float] | None) -> Run:
    start, times, model_times, peak, paused = time.perf_counter(), [], [], 0, 0.0
    with subprocess.Popen([*WAYS[way], model, source], stdout=subprocess.PIPE) as process:
        for number, _ in enumerate(process.stdout or ()):
            times.append(time.perf_counter() - start - paused)
            if number % RESULTS_A_TURN == 1:
                # `getrusage` would give this process's peak, which a child starts with.
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *(1024 * int(x) for x in re.findall(r"VmHWM:\s*(\d+)", status))])
                if timer:
                    stopped = time.perf_counter()
                    process.send_signal(signal.SIGSTOP)
                    model_times.append(timer())
                    process.send_signal(signal.SIGCONT)
                    paused += time.perf_counter() - stopped
    if process.returncode or len(times) != count:
        raise SystemExit(f"The {way} gave {len(times)} results for {source}, not {count}.")
    each = (times[-1] - times[0]) / (count - 1)
    return Run(times[0], each, statistics.fmean(model_times or [np.nan]), peak)


def measure_speed(
    model: str, home: Path, photos: int, frames: int, height: int
) -> dict[str, float]:
    figures, frame = {}, (height * 16 // 9, height)
    sources = {
        "photos": (write_photos(home, photos, PHOTO), photos),
        "video": (write_video(home, frames, frame), frames),
    }
    for way in WAYS:
        for kind, (source, count) in sources.items():
            with model_timer(model, way) as timer:
                first, each, own, peak = run(way, model, source, count, timer)
            whole = (first + each * (count - 1)) / (own * count)
            print(
                f"{way}, {kind} ({count:,}): first result in {first:.1f} s, then {each * 1e3:.1f} "
                f"ms each against the model's {own * 1e3:.1f}: {each / own:.2f} "
                f"({whole:.2f} with the start). Peak {peak / 1e6:.0f} MB",
                flush=True,
            )
            figures[f"{way}_{kind}_first_seconds"] = first
            figures[f"{way}_{kind}_time_ratio"] = each / own
    return figures


def measure_memory(home: Path, photos: int, frames: int) -> dict[str, float]:
    """With the tiny model on thumbnails, where growth shows most and ten times as many is quick."""
    model, figures = write_random_model(home / "tiny", "tiny", 128), {}
    time_model(model)  # Compiling would set the peak.
    for kind, write, count in (("photos", write_photos, photos), ("video", write_video, frames)):
        sources = {each: write(home, each, THUMBNAIL) for each in (count, 10 * count)}
        for way in WAYS:
            few, many = (run(way, model, path, n, None).peak_bytes for n, path in sources.items())
            print(
                f"{way}, {kind}: peak {few / 1e6:.0f} MB for {count:,}, "
                f"{many / 1e6:.0f} MB for {10 * count:,}: {many / few:.2f}",
                flush=True,
            )
            figures[f"{way}_{kind}_memory_ratio"] = many / few
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="default: D0 at 512 px, with random weights")
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--height", type=int, choices=(360, 720, 1080, 2160), default=720)
    parser.add_argument("--only", choices=("speed", "memory"))
    parser.add_argument("--json", type=Path, help='where to add the figures, under "predict"')
    flags = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Several processes share a GPU.
    figures: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        if flags.only != "memory":
            model = flags.model or write_random_model(home / "d0", "d0", 512)
            figures |= measure_speed(model, home, flags.photos, flags.frames, flags.height)
        if flags.only != "speed":
            figures |= measure_memory(home, flags.photos, flags.frames)
    if flags.json:
        others = json.loads(flags.json.read_text()) if flags.json.exists() else {}
        flags.json.write_text(json.dumps(others | {"predict": figures}, indent=2) + "\n")


if __name__ == "__main__":
    main()
