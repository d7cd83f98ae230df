"""Times us against our peers: in one run, turn about, each side in a process of its own."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.versus.worker import Worker
from benchmarks.versus.workloads import ROWS, Row
from diabolo_jax.checkpoints.pretrained import DETR, SIGLIP
from diabolo_jax.process import allocator_settings

TURNS = 7


def start(name: str, row: Row, peer: list[str], folder: str) -> dict[str, Worker]:
    allocator = allocator_settings(training=row.work == "train")
    tuned = ["env", *(f"{key}={value}" for key, value in allocator.items())]
    ours = Worker([*tuned, sys.executable, "-m", "benchmarks.versus.ours", folder, name])

    def command(variant: str) -> list[str]:
        if row.detector == "detr":
            return [*peer[:-1], f"{peer[-1]}_networks", name, variant, DETR.address, SIGLIP.address]
        return [*peer, "time", folder, name, variant]

    return {"ours": ours} | {each: Worker(tuned + command(each)) for each in row.peers}


def compare(name: str, row: Row, sides: dict[str, Worker]) -> float:
    for _ in range(TURNS):
        for worker in sides.values():
            worker.take_turn()
    medians = {side: statistics.median(worker.seconds) for side, worker in sides.items()}
    ratio = medians["ours"] / min(medians[side] for side in row.peers)
    print(f"{name}: {ratio:.2f} of the peer's time")
    for side, worker in sides.items():
        worker.stop()
        low, high = np.percentile(worker.seconds, [25, 75]) * 1e3
        floor = worker.facts.get("seconds_at_full_bandwidth")
        print(
            f"  {side:9}{medians[side] * 1e3:8.1f} ms  (quartiles {low:.1f} to {high:.1f})"
            f"{row.batch / medians[side]:8.1f} images/s"
            f"  peak {worker.facts['peak_bytes'] / 1e9:.2f} GB"
            + (f"  {floor / medians[side]:.0%} of memory bandwidth" if floor else ""),
            flush=True,
        )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="default: all that suit this machine")
    parser.add_argument("--peer-python", required=True, help="of an environment that has the peers")
    parser.add_argument("--json", type=Path, help="where to write the ratios")
    parser.add_argument("--at-once", type=int, default=1, help="rows to compile side by side")
    flags = parser.parse_args()

    probe = [flags.peer_python, "-c", "import torch, sys; sys.exit(torch.cuda.is_available())"]
    rows = ROWS["cuda" if subprocess.run(probe).returncode else "cpu"]
    names = flags.rows or list(rows)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["JAX_PLATFORMS"] = "cpu" if rows is ROWS["cpu"] else "cuda"
    peer = [flags.peer_python, "-W", "ignore", "-m", "benchmarks.versus.peer"]
    ratios: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        detectors = {rows[name].detector for name in names} - {"detr"}
        subprocess.run([*peer, "weights", folder, *detectors], check=True)
        for first in range(0, len(names), flags.at_once):
            group = {
                n: start(n, rows[n], peer, folder) for n in names[first : first + flags.at_once]
            }
            for sides in group.values():
                for worker in sides.values():
                    worker.listen()
            ratios |= {name: compare(name, rows[name], sides) for name, sides in group.items()}
    if flags.json:
        flags.json.write_text(json.dumps({"ratios": ratios}, indent=2) + "\n")


if __name__ == "__main__":
    main()
