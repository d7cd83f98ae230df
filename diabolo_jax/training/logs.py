"""Where a run's numbers go: `metrics.jsonl` and TensorBoard."""

import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from diabolo_jax.evaluation.files import replacing
from diabolo_jax.training.history import METRICS, read_history


class Logs:
    """Opening them forgets the steps after `start`, which a stopped run is about to take again."""

    def __init__(self, workdir: Path, start: int) -> None:
        self._path = workdir / METRICS
        kept = [line for line in read_history(workdir) if line["step"] <= start]
        with replacing(self._path) as file:
            file.write("".join(map(_line, kept)).encode())
        self._events = EventFileWriter(str(workdir / "tensorboard"))
        restart = SessionLog(status=SessionLog.START)
        self._events.add_event(Event(wall_time=time.time(), step=start + 1, session_log=restart))

    def write(self, step: int, values: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(_line({"step": step, **values}))
        self.plot(step, values)

    def plot(self, step: int, values: Mapping[str, float]) -> None:
        """To TensorBoard alone."""
        summary = Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()])
        self._events.add_event(Event(wall_time=time.time(), step=step, summary=summary))
        self._events.flush()

    def close(self) -> None:
        self._events.close()


def _line(values: Mapping[str, float]) -> str:
    """JSON has no NaN, so it is written as null."""
    return json.dumps({k: v if math.isfinite(v) else None for k, v in values.items()}) + "\n"
