"""`diabolo demo`: the real training path, on synthetic scenes."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import cast

from PIL import Image

from data_pipelines.datasets.drawn import draw_scene
from data_pipelines.media.photos import encode
from diabolo_jax.checkpoints.history import REPORT
from diabolo_jax.cli.train import train
from diabolo_jax.config import read_settings
from diabolo_jax.files import replacing

UNSEEN_SEEDS = 5049, 5018, 5837
"""Not trained on, and roomy enough to be read at a glance."""
SCENES, PICTURE = "scenes", "predictions.png"
GAP, TEXT_SIZE = 16, 22


def run(flags: Namespace) -> None:
    settings, workdir = read_settings(flags.config, flags.overrides), flags.workdir
    print("The demo trains a tiny model on synthetic scenes. Its scores say nothing about photos.")
    train(settings, workdir)
    show_predictions(workdir)
    model, scenes = shlex.quote(str(workdir)), shlex.quote(str(workdir / SCENES))
    print(
        f"\nOpen {workdir / PICTURE} to see what the model finds in new scenes,\n"
        f"and {workdir / REPORT} in a browser to see its scores.\n"
        "Next, run it as you would on your own photos and videos:\n"
        f"    diabolo predict {model} {scenes} --draw={scenes}\n"
        "Or see how much of the error is the detector's:\n"
        f"    diabolo evaluate {model} --boxes=true"
    )


def show_predictions(workdir: Path) -> None:
    """Saves some new scenes, and one picture of what the model finds in them."""
    from diabolo_jax.inference.detector import Detector

    paths = [workdir / SCENES / f"{seed}.png" for seed in UNSEEN_SEEDS]
    for seed, path in zip(UNSEEN_SEEDS, paths, strict=True):
        with replacing(path) as file:
            file.write(cast(bytes, draw_scene(seed).image))
    pictures = [result.draw(TEXT_SIZE) for result in Detector.load(workdir).stream(paths)]
    step = pictures[0].width + GAP
    row = Image.new("RGBA", (len(pictures) * step - GAP, pictures[0].height))
    for index, picture in enumerate(pictures):
        row.paste(picture, (index * step, 0))
    with replacing(workdir / PICTURE) as file:
        file.write(encode(row, "PNG"))
