"""Reads `metrics.jsonl` back."""

import json
import math
from pathlib import Path

METRICS = "metrics.jsonl"


def read_history(workdir: Path) -> list[dict[str, float]]:
    """Every whole line. A run that was killed may have left half of one at the end."""
    path = workdir / METRICS
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [
        {k: math.nan if v is None else v for k, v in json.loads(line).items()} for line in lines
    ]
