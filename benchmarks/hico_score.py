"""Times `diabolo score` on HICO-DET's test labels, at 1, 10 and 16 times the seeded predictions.

python -m benchmarks.hico_score

Each copy of the predictions has its own seed. The last size is also scored as `.mat` files.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from diabolo_jax.cli.score import read_labels
from diabolo_jax.evaluation import hico_results

SHARED = Path(__file__).resolve().parents[2] / "shared"
LISTS = SHARED / "data/hico/json/instances_test2015.json"
LABELS = SHARED / "data/hico/official/anno_bbox.mat"


def write_copies(path: Path, seeded: list[Path]) -> int:
    """Gives the number of triplets."""
    count = 0
    with path.open("w") as file:
        for texts in zip(*(each.open() for each in seeded), strict=True):
            line, *others = map(json.loads, texts)
            for other in others:
                start = len(line["instances"])
                line["instances"] += other["instances"]
                line["interactions"] += [
                    row | {key: start + row[key] for key in ("subject", "target")}
                    for row in other["interactions"]
                ]
            count += len(line["interactions"])
            print(json.dumps(line), file=file)
    return count


def report(path: Path, triplets: int) -> None:
    command = [sys.executable, "-m", "diabolo_jax.main", "score", path, f"--interactions={LABELS}"]
    start = time.perf_counter()
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)  # type: ignore[arg-type]
    assert not status
    seconds = f"{time.perf_counter() - start:8.1f} {used.ru_utime + used.ru_stime:8.1f}"
    print(f"{path.name:6} {triplets:10,} {seconds} {used.ru_maxrss / 1e6:5.2f}", flush=True)


def main() -> None:
    if not SHARED.is_dir():
        print(f"Skipped: this needs the sample labels in {SHARED}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        seeded = [Path(folder, str(seed)) for seed in range(16)]
        for path in seeded:
            maker = SHARED / "tools/make_hico_predictions.py"
            subprocess.run([sys.executable, maker, LISTS, path, f"--seed={path.name}"], check=True)
        print("format   triplets  seconds      CPU    GB")
        for copies in (1, 10, 16):
            report(lines := Path(folder, "lines"), triplets := write_copies(lines, seeded[:copies]))
        labels = read_labels(None, LISTS)
        hico_results.write(Path(folder, "mat"), hico_results.read(lines, labels), labels)
        report(Path(folder, "mat"), triplets)


if __name__ == "__main__":
    main()
