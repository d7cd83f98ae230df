"""Times what users wait for, besides the model's own speed.

python -m benchmarks.waits ROOT [people] [phrases] [pairings] [start] [answers]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

from benchmarks.checkpoints import as_checkpoint
from benchmarks.versus.workloads import pixels
from data_pipelines.datasets.h2o.taxonomy import H2O
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax import Detector
from diabolo_jax.inference.predictor import Predictor
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.process import tune_allocator
from diabolo_jax.settings import ModelSettings, Settings
from diabolo_jax.structures import Detections

PAIRINGS = ("embedding", "learned")
DIABOLO = [sys.executable, "-m", "diabolo_jax.main"]


def medians(*works: Callable[[], object], turns: int) -> list[float]:
    """Seconds for each, taken turn about after one turn to warm up."""

    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    times = [[seconds(work) for work in works] for _ in range(turns + 1)]
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]


def predictor(model: ModelSettings, size: int, taxonomy: Taxonomy) -> Callable[..., object]:
    checkpoint = as_checkpoint(Diabolo(model, taxonomy), Settings(model=model))
    return on_one_image(Predictor(checkpoint), size)


def on_one_image(predict: Predictor, size: int) -> Callable[..., object]:
    images, extents = pixels(1, size, size), np.full((1, 2), size, np.float32)
    return lambda given=None: jax.device_get(predict(images, extents, given))


def people(_root: str) -> None:
    """On given boxes, so that the number of people is known."""
    corners = np.random.default_rng(0).uniform(0, 400, (1, 100, 2)).astype(np.float32)
    boxes, slots = np.concatenate([corners, corners + 90], -1), np.arange(100, dtype=np.int32)[None]
    scenes = [
        Detections(boxes, slots * (slots >= n), np.float32(0.9) * (slots < 2 * n)) for n in (1, 50)
    ]
    models = {f"D0, {each}": predictor(ModelSettings("d0", each), 512, H2O) for each in PAIRINGS}
    models["pretrained"] = on_one_image(Predictor.load("pretrained"), 896)
    for name, predict in models.items():
        one, fifty = medians(*(partial(predict, scene) for scene in scenes), turns=40)
        print(f"{name}: {one * 1e3:.1f} ms for 1 person, {fifty / one:.3f} times that for 50")


def phrases(_root: str) -> None:
    """Through the API, on a photo's pixels."""
    hundred = [f"{verb} {name}" for verb in ("feed", "wash") for name in H2O.classes[:50]]
    photo = pixels(1, 480, 640)[0]
    detectors = (Detector.load(find=each) for each in (hundred[:1], hundred))
    one, many = medians(*(partial(each, photo) for each in detectors), turns=9)
    print(f"100 phrases take {many / one:.3f} of the time of one, which takes {one:.2f} s")


def pairings(_root: str) -> None:
    models = [predictor(ModelSettings("d3", pairing), 896, H2O) for pairing in PAIRINGS]
    alone = predictor(ModelSettings("d3"), 896, replace(H2O, verbs=()))
    embedding, learned, detector = medians(*models, alone, turns=25)
    for name, whole in zip(PAIRINGS, (embedding, learned), strict=True):
        print(f"D3, {name}: {whole * 1e3:.0f} ms, of which pairing {1 - detector / whole:.1%}")
    print(f"learned takes {learned / embedding:.3f} of embedding's time")


def start(root: str) -> None:
    """From the command to its first finished step, with the records already prepared."""
    config = ["--config=vcoco_d0_cpu", f"--config.data.root={root}"]
    subprocess.run([*DIABOLO, "prepare", *config], check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled"}
        for cache in ("cold", "warm"):
            workdir, began = Path(scratch, cache), time.perf_counter()
            command = [*DIABOLO, *config, f"--workdir={workdir}"]
            with subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, text=True
            ) as run:
                next(line for line in run.stdout or () if line.startswith("Step 1 "))
                print(f"First step, {cache} cache: {time.perf_counter() - began:.1f} s")
                run.kill()


def answers(_root: str) -> None:
    for flags in (["--help"], ["--config=h2o_d3", "--config.train.stepz=1"], ["--config=h2o_d3"]):
        (seconds,) = medians(partial(subprocess.run, DIABOLO + flags, capture_output=True), turns=3)
        print(f"diabolo {' '.join(flags)}: {seconds:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (people, phrases, pairings, start, answers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a data.root with COCO and V-COCO")
    parser.add_argument("parts", nargs="*", default=list(parts))
    flags = parser.parse_args()
    tune_allocator()
    for name in flags.parts:
        parts[name](flags.root)


if __name__ == "__main__":
    main()
