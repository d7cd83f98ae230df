"""Checks that a run's memory stays flat, and that it compiles its step once.

python -m benchmarks.long_run [--steps=2000] [--config.KEY=VALUE ...]

It trains the demo in this process, with a save at every twentieth of the run.
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
from collections.abc import Mapping
from unittest import mock

import psutil

from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.cli.train import train
from diabolo_jax.config import read_settings
from diabolo_jax.process import tune_process
from diabolo_jax.settings import Settings

COMPILED = "/jax/core/compile/backend_compile_duration"
MAX_GROWTH = 0.03
"""From the second tenth of the run to the last."""


def watch(settings: Settings) -> tuple[list[float], list[tuple[int, str]]]:
    """Megabytes at each step; and each program compiled, with the steps logged before it."""
    import jax  # Not sooner: see `tune_process`.

    from diabolo_jax.training.logs import Logs

    megabytes: list[float] = []
    compiled: list[tuple[int, str]] = []

    def write(logs: Logs, step: int, values: Mapping[str, float]) -> None:
        megabytes.append(psutil.Process().memory_info().rss / 1e6)
        really_write(logs, step, values)

    def note(event: str, duration_secs: float, **about: str | int) -> None:
        if event == COMPILED:
            compiled.append((len(megabytes), str(about.get("fun_name"))))

    really_write = Logs.write
    jax.monitoring.register_event_duration_secs_listener(note)
    with (
        tempfile.TemporaryDirectory() as workdir,
        mock.patch.object(Logs, "write", write),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        train(settings, workdir)
    return megabytes, compiled


def main() -> None:
    arguments, overrides = split_overrides(sys.argv[1:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args(arguments).steps
    keys = {"train.steps": steps, "train.log_every": 1, "train.checkpoint_every": steps // 20}
    tune_process()
    megabytes, compiled = watch(
        read_settings("demo", {key: str(value) for key, value in keys.items()} | overrides)
    )

    tenths = [megabytes[steps * i // 10 : steps * (i + 1) // 10] for i in range(10)]
    medians = [statistics.median(tenth) for tenth in tenths]
    growth = medians[-1] / medians[1] - 1
    print("MB in each tenth of the run:", *(f"{each:.0f}" for each in medians), f"({growth:+.1%})")
    print("Compiled before the first step:", *(name for step, name in compiled if not step))
    later = [name for step, name in compiled if 0 < step < steps]
    print("Compiled between the first step and the last:", *later or ["nothing"])
    if growth > MAX_GROWTH or later:
        sys.exit("Memory grew, or something was compiled again.")


if __name__ == "__main__":
    main()
