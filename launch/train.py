"""Runs `diabolo train` with a batch that divides among the devices, and a schedule to match.

python launch/train.py --devices=N [--images-per-device=N] [--print] --config=C [FLAG ...]
"""

import math
import os
import shlex
import sys

from data_pipelines.errors import UserError
from diabolo_jax.cli.flags import OVERRIDE, build_parser, split_overrides
from diabolo_jax.cli.flags.parser import Parser, count
from diabolo_jax.cli.train import check_flags
from diabolo_jax.config import read_settings
from diabolo_jax.main import import_code
from diabolo_jax.settings import Settings

MAX_WARMUP = 0.2
"""As a share of the steps."""


def changes(settings: Settings, devices: int, images_per_device: int | None) -> dict[str, float]:
    """The keys that change. The run still sees as many images, in the same mix."""
    data, train = settings.data, settings.train
    before, unit = data.batch_interactions + data.batch_coco, devices * train.accumulate
    wanted = devices * images_per_device if images_per_device else before
    batch = math.ceil(wanted / unit) * unit
    if batch == before:
        return {}
    growth = batch / before
    detection_only = round(data.batch_coco * growth)
    rate = train.learning_rate * (growth if train.optimiser == "sgd" else math.sqrt(growth))
    changed = {
        "data.batch_interactions": batch - detection_only,
        "data.batch_coco": detection_only,
        "train.learning_rate": float(f"{rate:.4g}"),
        "train.drop_step": math.ceil(train.drop_step / growth),
    }
    # A length of 0 is left for training to choose, which it does by the batch.
    if steps := math.ceil(train.steps / growth):
        changed["train.steps"] = steps
        changed["train.warmup_steps"] = min(train.warmup_steps, int(steps * MAX_WARMUP))
    return changed


def main() -> None:
    parser = Parser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--devices", metavar="N", type=count, required=True, help="over all hosts")
    parser.add_argument("--images-per-device", metavar="N", type=count)
    parser.add_argument("--print", action="store_true", help="print the command, and stop")
    parser.add_argument("--config", required=True)
    arguments, overrides = split_overrides(sys.argv[1:])
    flags, others = parser.parse_known_args(arguments)
    train_flags = build_parser().parse_args(["train", f"--config={flags.config}", *others])
    check_flags(train_flags)
    for name in train_flags.imports:  # The config may name what they register.
        import_code(name)
    settings = read_settings(flags.config, overrides)
    changed = changes(settings, flags.devices, flags.images_per_device)
    keys = [f"{OVERRIDE}{key}={value}" for key, value in (overrides | changed).items()]
    command = ["diabolo", "train", f"--config={flags.config}", *others, *keys]
    if changed:
        listed = ", ".join(f"{key}={value}" for key, value in changed.items())
        print(f"For {flags.devices} devices, the config changes: {listed}.", file=sys.stderr)
    print(shlex.join(command), flush=True)
    if not flags.print:
        os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"diabolo: {error}")
