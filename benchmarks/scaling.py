"""Checks what a config's step sends between devices. It needs no accelerator's compiler.

python -m benchmarks.scaling [--config=h2o_d3] [--devices 8 48] [--config.KEY=VALUE ...]

The step is lowered as for a TPU, and partitioned by XLA over simulated devices. Nothing is run.
The exit status is 1 if anything but sums of weights' and statistics' sizes is exchanged.
"""

import argparse
import sys

import jax
from jax.sharding import Mesh

from benchmarks.counting import launches, partitioned, strays
from diabolo_jax.cli.flags import split_overrides
from diabolo_jax.config import read_settings
from diabolo_jax.training.memory import blank_model, trace_step
from diabolo_jax.training.microbatches import check_batch


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", default="h2o_d3")
    parser.add_argument("--devices", type=int, nargs="+", default=[8, 48])
    others, overrides = split_overrides(sys.argv[1:])
    flags = parser.parse_args(others)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(flags.devices))
    settings = read_settings(flags.config, {"train.precision": "bfloat16"} | overrides)
    images = settings.data.batch_interactions + settings.data.batch_coco
    model, failed = blank_model(settings), False
    for devices in flags.devices:
        mesh = Mesh(jax.devices()[:devices], ("data",))
        check_batch(settings, mesh)
        program = partitioned(trace_step(model, settings, mesh))
        sent = [each for each in launches(program) if each.is_collective]
        size, moved = (
            sum(each.times * each.instruction.size for each in sent),
            strays(sent, model, images),
        )
        print(f"Each of {devices} devices sends {size / 1e6:,.1f} MB a step.")
        print("\n".join(f"  Moved: {line}" for line in moved) or "  No image or feature map moves.")
        failed |= bool(moved)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
