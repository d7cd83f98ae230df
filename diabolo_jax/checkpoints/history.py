"""What a run records in its work folder, and reading its metrics back."""

import json
import math
from contextlib import suppress
from pathlib import Path

METRICS, EVALUATION, REPORT = "metrics.jsonl", "evaluation.json", "report.html"


def read_history(workdir: Path) -> list[dict[str, float]]:
    """Every whole line. A run that was killed, or that filled the disk, may leave part of one."""
    path, history = workdir / METRICS, []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            history.append({k: math.nan if v is None else v for k, v in json.loads(line).items()})
    return history
