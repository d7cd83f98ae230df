"""One side of a comparison in a process of its own, which runs only when it is asked to."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

WARM_UP_CALLS = 10
SECONDS_A_TURN = 0.5
MARK = "answer: "


def serve(work: Callable[[], object], facts: Callable[[], dict[str, float]]) -> None:
    """`work` must wait for its results. `facts` may replace the peak memory with a device's."""

    def answer(content: object) -> None:
        print(f"\n{MARK}{json.dumps(content)}", flush=True)

    for _ in range(WARM_UP_CALLS):
        work()
    answer("ready")
    for _ in sys.stdin:
        work()  # The other side has just had the caches.
        seconds: list[float] = []
        while sum(seconds) < SECONDS_A_TURN:
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        answer({"seconds": seconds, "peak_bytes": peak, **facts()})


class Worker:
    """The other end of `serve`."""

    def __init__(self, command: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.seconds: list[float] = []
        self.facts: dict[str, float] = {}

    def listen(self) -> Any:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(MARK):
                return json.loads(line.removeprefix(MARK))
        raise SystemExit(f"{self.process.args!r} failed.")

    def take_turn(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.facts = self.listen()
        self.seconds += self.facts.pop("seconds")  # type: ignore[arg-type]

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
