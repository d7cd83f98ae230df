"""What tracks and events cost in time and in memory, and how old a live result is. Needs Linux."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks import camera
from benchmarks.animation import Animation
from benchmarks.predict import WAYS, scenery, time_model, write_random_model
from data_pipelines.datasets.h2o.taxonomy import H2O
from data_pipelines.media.cuts import Shots
from diabolo_jax import Detector, Result, Thresholds
from diabolo_jax.inference.postprocess import postprocess
from diabolo_jax.inference.tracking import with_tracks
from diabolo_jax.process import tune_process
from diabolo_jax.structures import Detections, PaddedPredictions, Triplets

PEOPLE, OBJECTS, SLOTS = 30, 20, 100
SIZE, RATE = (1280, 720), 25
TURNS, FRAMES_A_TURN = 10, 50


def crowd(frames: int) -> Iterator[PaddedPredictions]:
    """People who walk, each with three verbs that pass and a fourth that flickers."""
    rng, seen = np.random.default_rng(0), PEOPLE + OBJECTS
    starts, speeds = rng.uniform(0, (1200, 560), (SLOTS, 2)), rng.normal(0, 1, (SLOTS, 2))
    classes = np.r_[[0] * PEOPLE, rng.integers(1, 80, SLOTS - PEOPLE)]
    targets = np.argsort(rng.random((SLOTS, len(H2O.roles), OBJECTS)))[..., :5] + PEOPLE
    roles = np.argsort(rng.random((PEOPLE, len(H2O.roles))))[:, :4]
    for number in range(frames):
        corners = abs(starts + number * speeds) + rng.normal(0, 2, (SLOTS, 2))
        scores = np.r_[rng.uniform(0.25, 1, seen), rng.uniform(0, 0.1, SLOTS - seen)]
        triplets = rng.uniform(0, 0.1, targets.shape).astype(np.float32)
        triplets[np.arange(PEOPLE)[:, None], roles, 0] = rng.normal(
            (0.8,) * 3 + (0.3,), 0.1, roles.shape
        )
        triplets[PEOPLE:] = 0
        yield PaddedPredictions(
            Detections(np.c_[corners, np.add(corners, (60, 160))], classes, scores),
            Triplets(np.zeros((SLOTS, len(H2O.verbs)), np.float32), targets, triplets),
        )


def measure_speed(model: str) -> None:
    """All that a frame takes and a photo does not, against the model, in turns."""
    photo, shots, predictions = scenery(SIZE, 0), Shots(), list(crowd(TURNS * FRAMES_A_TURN))
    decoded = av.VideoFrame.from_image(photo).reformat(format="yuv420p")

    def results(is_video: bool) -> Iterator[Result]:
        for number, each in enumerate(predictions):
            blank = Result("a", *SIZE, pixels=photo)
            if is_video:
                blank.frame, blank.time, blank.shot = number, number / RATE, shots.number(decoded)
            yield postprocess(blank, SIZE, H2O, Thresholds(), None, each)

    def time_each(stream: Iterator[object]) -> float:
        start = time.thread_time()
        for _ in range(FRAMES_A_TURN):
            next(stream)
        return (time.thread_time() - start) / FRAMES_A_TURN

    photos, frames = results(False), with_tracks(results(True), H2O, lambda event: None, {})
    turns = [(time_each(frames) - time_each(photos), time_model(model)) for _ in range(TURNS)]
    added, own = np.median(turns, 0)
    print(f"Tracks and events add {added * 1e3:.2f} ms to {own * 1e3:.1f}: {added / own:.1%}")


def measure_live(model: str) -> None:
    """Each frame has its number in its pixels. The stream stalls, drops and falls silent."""
    sent: list[float] = []

    def pictures(frames: int) -> Iterator[Image.Image]:
        for _ in range(frames):
            bits = np.unpackbits(np.array([len(sent)], ">u2").view(np.uint8))
            sent.append(time.monotonic())
            yield Image.fromarray(255 * bits[None]).resize((640, 480), 0).convert("RGB")

    def connection(number: int) -> Iterator[Image.Image | float]:
        for stall in (1, 60 * (number % 2)):
            yield from pictures(3 * RATE)
            yield stall

    for scheme, server in (("http", camera.mjpeg), ("rtsp", camera.rtsp)):
        ages, own, enough = [], time_model(model), len(sent) + 18 * RATE
        with camera.serving(server(map(connection, count()), RATE), scheme) as address:
            for result in Detector.load(model).stream(address):
                now, bits = time.monotonic(), np.asarray(result.photo())[0, 20::40, 0] > 127
                ages.append((now - sent[np.packbits(bits).view(">u2")[0]]) / own)
                if len(sent) > enough:
                    break
        print(
            f"Live, {scheme}: {len(ages)} ages are {statistics.median(ages):.2f} times the model's "
            f"at the median, {np.percentile(ages, 95):.2f} at 95% and {max(ages):.2f} at most"
        )


def measure_memory(model: str, home: Path, every: int) -> None:
    """The command, with events and drawing, on a minute of animation played over and over."""
    animation, peaks = Animation(0, seconds=60), []
    time_model(model)  # Compiling would set the peak.
    for minutes in (6, 60):
        video = animation.write(home / f"{minutes}.mp4", minutes, every)
        flags = f"--events={home}/{minutes}.csv", f"--draw={home}"
        with subprocess.Popen(
            [*WAYS["command"], model, video, *flags], stdout=subprocess.DEVNULL
        ) as run:
            status = Path(f"/proc/{run.pid}/status")
            while run.poll() is None:
                if peak := status.read_text().partition("VmHWM:")[2]:
                    kilobytes = int(peak.split()[0])
                time.sleep(0.05)
        peaks.append(kilobytes / 1e3)
        events = len((home / f"{minutes}.csv").read_text().splitlines()) - 1
        print(f"{minutes} minutes, {events:,} events: peak {peaks[-1]:.0f} MB", flush=True)
    print(f"An hour takes {peaks[1] / peaks[0]:.2f} of the memory of six minutes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "live", "memory"))
    parser.add_argument("model", nargs="?", help="the demo's for memory; default: a random D0")
    parser.add_argument(
        "--every", type=int, choices=(1, 2, 5, 10), default=5, help="of 10 a second"
    )
    flags = parser.parse_args()
    tune_process()
    with tempfile.TemporaryDirectory() as scratch:
        model = flags.model or write_random_model(Path(scratch, "d0"), "d0", 512)
        if flags.what == "memory":
            measure_memory(model, Path(scratch), flags.every)
        else:
            (measure_speed if flags.what == "speed" else measure_live)(model)


if __name__ == "__main__":
    main()
