"""Stops a run again and again, and compares it with one that was never stopped.

python -m benchmarks.faults [--stops=30] [--seed=0] [--folder=DIR]

Each stop is aimed at the stage and signal that have been hit least, a random time after the stage
begins. The process is frozen first, so that where the stop really landed can be read from its
output and its files.
"""

import argparse
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

SCENES = {"interactions": range(400), "plain": range(400, 450), "evaluation": range(500, 516)}
PROGRAM = (
    "import sys; from data_pipelines.datasets import drawn; from diabolo_jax.main import main;"
    f"drawn.SEEDS = {SCENES}; sys.exit(main())"
)
EVAL_EVERY = 20
KEYS = {
    "data.eval_split": "val",
    "data.batch_interactions": 7,
    "data.batch_coco": 1,
    "train.schedule": "step",
    "train.log_every": 1,
    "train.checkpoint_every": 5,
    "train.eval_every": EVAL_EVERY,
}
ANNOUNCED = {"Compiling ": "compilation", "Step ": "training", "Evaluating ": "evaluation"}
STAGES = ("save", "evaluation", "prepare", "compilation", "training")
SIGNALS = (signal.SIGKILL, signal.SIGTERM)
STATUS = {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 143}
GLANCE_SECONDS = 0.005


class Stop(NamedTuple):
    stage: str
    signal: signal.Signals


class Run:
    """One command, with a work folder, records and compiled programs of its own."""

    def __init__(self, folder: Path, steps: int) -> None:
        self.work, self.records, self.log = folder / "work", folder / "records", folder / "log"
        self.compiled = folder / "compiled"
        keys = KEYS | {"train.steps": steps, "data.records": self.records}
        flags = [f"--config.{key}={value}" for key, value in keys.items()]
        self.command = [sys.executable, "-c", PROGRAM, "--config=demo", f"--workdir={self.work}"]
        self.command += flags
        folder.mkdir(parents=True)

    def start(self, compiled: Path) -> subprocess.Popen:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(compiled)}
        with self.log.open("w") as log:
            self.started = time.time()
            return subprocess.Popen(self.command, env=environment, stdout=log, stderr=log)

    def stage(self) -> str:
        if any(self._is_new(path) for path in self.work.glob("checkpoints/*-tmp")):
            return "save"
        for line in reversed(self.log.read_text().splitlines()):
            if stages := [stage for start, stage in ANNOUNCED.items() if line.startswith(start)]:
                return stages[0]
        building = (path.parent for path in self.records.glob("*/tfds") if self._is_new(path))
        unfinished = any(not (folder / "manifest.json").exists() for folder in building)
        return "prepare" if unfinished else "start-up"

    def results(self) -> dict[str, object]:
        lines = map(json.loads, (self.work / "metrics.jsonl").read_text().splitlines())
        return {
            "steps and losses": [(line["step"], line["loss"]) for line in lines],
            "final scores": json.loads((self.work / "evaluation.json").read_text()),
            "thresholds": json.loads((self.work / "model.json").read_text())["thresholds"],
        }

    def _is_new(self, path: Path) -> bool:
        try:
            return path.stat().st_mtime > self.started
        except FileNotFoundError:
            return False


def finish(run: Run, compiled: Path) -> dict[str, float]:
    """Lets it run to the end, and gives the seconds that each stage usually lasts."""
    seen, lengths = [], defaultdict(list)
    with run.start(compiled) as process:
        while process.poll() is None:
            seen.append((run.stage(), time.monotonic()))
            time.sleep(GLANCE_SECONDS)
    if process.returncode:
        sys.exit(f"The run failed:\n{run.log.read_text()}")
    for stage, glances in groupby(seen, lambda glance: glance[0]):
        times = [moment for _, moment in glances]
        lengths[stage].append(times[-1] - times[0])
    return {stage: statistics.median(each) for stage, each in lengths.items()}


def stop(run: Run, aim: Stop, delay: float, compiled: Path) -> Stop:
    if aim.stage == "prepare":
        shutil.rmtree(run.records, ignore_errors=True)
    with run.start(run.compiled if aim.stage == "compilation" else compiled) as process:
        while run.stage() != aim.stage and process.poll() is None:
            time.sleep(GLANCE_SECONDS)
        time.sleep(delay)
        if process.poll() is not None:
            sys.exit(f"The run ended by itself, with {process.returncode}:\n{run.log.read_text()}")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        landed, sent = Stop(run.stage(), aim.signal), time.monotonic()
        process.send_signal(aim.signal)
        process.send_signal(signal.SIGCONT)
    shutil.rmtree(run.compiled, ignore_errors=True)
    saved = max((int(path.name) for path in run.work.glob("checkpoints/*[0-9]")), default=0)
    print(
        f"{aim.signal.name} in {landed.stage:<11}  status {process.returncode:>3} after "
        f"{time.monotonic() - sent:.2f} s, saved up to step {saved}",
        flush=True,
    )
    if process.returncode != STATUS[aim.signal]:
        sys.exit(f"That is not the status that it should have:\n{run.log.read_text()}")
    return landed


def compare(folder: Path, stops: int, seed: int) -> list[str]:
    """What is wrong, if anything."""
    # No stop comes more than one evaluation after the one before, and two in five come at once.
    steps = EVAL_EVERY * (stops * 3 // 5 + 2)
    calm, troubled = Run(folder / "calm", steps), Run(folder / "troubled", steps)
    lengths = finish(calm, calm.compiled)
    print(f"Never stopped: {steps} steps.", flush=True)

    rng, hits = random.Random(seed), Counter[Stop]()
    aims = [Stop(*each) for each in product(STAGES, SIGNALS)]
    for _ in range(stops):
        aim = min(rng.sample(aims, len(aims)), key=hits.__getitem__)
        hits[stop(troubled, aim, rng.uniform(0, 0.7 * lengths[aim.stage]), calm.compiled)] += 1
    finish(troubled, calm.compiled)

    for stage in sorted({stage for stage, _ in hits}):
        print(f"{stage:<12}", *(f"{hits[Stop(stage, each)]} x {each.name} " for each in SIGNALS))
    wanted, got = calm.results(), troubled.results()
    faults = [f"The {name} differ." for name in wanted if wanted[name] != got[name]]
    if stops >= 2 * len(aims):
        faults += [f"No {aim.signal.name} landed in {aim.stage}." for aim in aims if not hits[aim]]
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="a new one, to keep both runs in")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if faults := compare(flags.folder or Path(scratch), flags.stops, flags.seed):
            sys.exit("\n".join(faults))
    print("Each step is logged once. Losses, scores and thresholds are those of the calm run.")


if __name__ == "__main__":
    main()
