"""Times `diabolo score`, start-up aside, on V-COCO's test labels at 1, 2 and 10 times the rows.

python -m benchmarks.score [json] [pkl]
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from diabolo_jax.cli import score
from diabolo_jax.cli.flags import build_parser
from diabolo_jax.evaluation import pickles

SHARED = Path(__file__).resolve().parents[2] / "shared"
INSTANCES = SHARED / "data/vcoco_labels/instances_test.json"
INTERACTIONS = SHARED / "data/vcoco_labels/vcoco_test.json"


def write_copies(path: Path, rows: list[dict], copies: int) -> None:
    if path.suffix == ".json":
        path.write_text(f"[{','.join([json.dumps(rows)[1:-1]] * copies)}]")
    else:
        path.write_bytes(b"".join(pickles.encode_list(rows * copies)))


def seconds_to_score(path: Path) -> float:
    labels = f"--instances={INSTANCES}", f"--interactions={INTERACTIONS}"
    flags = build_parser().parse_args(["score", str(path), *labels])
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        score.run(flags)
    return time.perf_counter() - start


def main(formats: Sequence[str]) -> None:
    if not SHARED.is_dir():
        print(f"Skipped: this needs the sample labels in {SHARED}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        seeded, maker = Path(folder, "seeded.json"), SHARED / "tools/make_predictions.py"
        subprocess.run([sys.executable, maker, INSTANCES, INTERACTIONS, seeded], check=True)
        rows = json.loads(seeded.read_bytes())
        print("format     rows  seconds  microseconds a row")
        for suffix in formats:
            for copies in (1, 2, 10):
                path, count = Path(folder, f"rows.{suffix}"), copies * len(rows)
                write_copies(path, rows, copies)
                seconds = seconds_to_score(path)
                print(f"{suffix:6} {count:8,} {seconds:8.2f} {1e6 * seconds / count:19.0f}")


if __name__ == "__main__":
    main(sys.argv[1:] or ["json", "pkl"])
