"""`diabolo demo`: the real training path, on scenes that are drawn on the spot."""

import shlex
from pathlib import Path

from diabolo_jax.commands import train
from diabolo_jax.settings import Settings


def run(settings: Settings, workdir: Path) -> None:
    print("The demo trains a tiny model on drawn scenes. Its scores say nothing about real photos.")
    train.run(settings, workdir)
    print(
        f"\nOpen {workdir / 'report.html'} in a browser to see the results.\n"
        "Next, see how much of the error is the detector's:\n"
        f"    diabolo evaluate {shlex.quote(str(workdir))} --boxes=true"
    )
