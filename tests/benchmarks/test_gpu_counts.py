"""XLA's GPU compiler, which `make test-slow` installs, on a tiny step."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMPILER = ROOT / "build/cuda"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not COMPILER.exists(), reason="needs `make build/cuda/installed`"),
]


def run_module(*arguments):
    environment = os.environ | {"PYTHONPATH": str(COMPILER)}
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_on_8_gpus_a_batch_norm_takes_one_all_reduce_each_way_and_no_map_moves():
    printed = run_module(
        "benchmarks.gpu_counts",
        "train",
        "--config.model.detector=tiny",
        "--config.data.image_size=256",
    )
    (collectives,) = re.findall(r"backbone +\S+ +\S+ +(\d+)", printed)
    norms = 1 + 2 + 3 * 3
    assert 2 * norms - 2 <= int(collectives) <= 2 * norms + 2, printed
    assert "No image or feature map moves." in printed


def test_a_dry_run_gives_the_memory_of_a_card_that_is_not_here():
    flags = "--config=vcoco_d1_frozen", "--config.model.detector=tiny", "--target=l4"
    printed = run_module("diabolo_jax.main", "train", "--dry-run", *flags)
    assert re.search(r"1 x NVIDIA L4, in bfloat16.*needs \d.*fits in the 17\.69 GB", printed, re.S)
