"""Where a run's numbers go: `metrics.jsonl` and TensorBoard."""

import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from diabolo_jax.checkpoints.history import METRICS, read_history
from diabolo_jax.files import GrowingFile

TENSORBOARD = "tensorboard"


class Logs:
    """Opening them forgets the steps after `start`, which a stopped run is about to take again."""

    def __init__(self, workdir: Path, start: int) -> None:
        kept = [line for line in read_history(workdir) if line["step"] <= start]
        self._metrics = GrowingFile(workdir / METRICS, b"".join(map(_line, kept)))
        events = workdir / TENSORBOARD / f"events.out.tfevents.{time.time():.6f}"
        self._events = RecordWriter(GrowingFile(events))
        self._add(file_version="brain.Event:2")
        self._add(step=start + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, step: int, values: Mapping[str, float]) -> None:
        self._metrics.write(_line({"step": step, **values}))
        self.plot(step, values)

    def plot(self, step: int, values: Mapping[str, float]) -> None:
        """To TensorBoard alone."""
        summary = Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()])
        self._add(step=step, summary=summary)

    def flush(self) -> None:
        self._metrics.flush()
        self._events.flush()

    def _add(self, **fields: object) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())


def _line(values: Mapping[str, float]) -> bytes:
    """JSON has no NaN, so it is written as null."""
    finite = {k: v if math.isfinite(v) else None for k, v in values.items()}
    return f"{json.dumps(finite)}\n".encode()
