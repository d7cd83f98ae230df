import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.counting import work
from diabolo_jax.ops.depthwise import depthwise_conv

CARELESS = """
import jax, jax.numpy as jnp
from flax import nnx
jax.config.update("jax_num_cpu_devices", 4)
from benchmarks.counting import exchanges, partitioned, strays
from diabolo_jax.devices import batch_sharding, data_mesh

maps = jax.ShapeDtypeStruct((4, 5, 5, 7), "float32", sharding=batch_sharding(data_mesh()))
model = nnx.Dict(bias=nnx.Param(jnp.zeros(7)))

def centre_thrice(maps):
    return jax.lax.fori_loop(0, 3, lambda _, x: x - x.mean((0, 1, 2)), maps)

for function in (centre_thrice, lambda x: jnp.roll(x, 1, 0), lambda x: x - x.mean(0)):
    sent = exchanges(partitioned(jax.jit(function).trace(maps)))
    print(sum(each.times * each.bytes for each in sent), len(strays(sent, model, 4)))
"""


def python(*arguments):
    """In a process of its own, since the number of devices is fixed when JAX starts."""
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True)


def test_a_step_in_microbatches_moves_no_image_or_feature_map():
    done = python(
        "-m",
        "benchmarks.scaling",
        "--config=demo",
        "--devices=8",
        "--config.train.accumulate=2",
        "--config.train.remat=True",
    )
    assert "No image or feature map moves." in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0


def test_maps_that_are_passed_on_or_summed_are_caught_and_statistics_are_not():
    done = python("-c", CARELESS)
    assert done.stdout.splitlines() == [f"{3 * 7 * 4} 0", "700 1", "700 1"], done.stderr


@pytest.mark.parametrize("stride", [1, 2])
def test_operations_are_counted_as_on_paper(stride):
    def loss(maps, kernel, matrix):
        filtered = depthwise_conv(maps, kernel, stride=stride)
        return jax.lax.scan(lambda x, _: (x @ matrix, None), filtered, length=4)[0].sum()

    inputs = np.ones((2, 8, 8, 5), "f"), np.ones((3, 3, 5), "f"), np.ones((5, 5), "f")
    forward = 2 * (2 * 8 * 8 * 5 / stride**2) * (3 * 3 + 4 * 5)
    assert work(jax.make_jaxpr(loss)(*inputs).jaxpr).operations == forward
    assert work(jax.make_jaxpr(jax.grad(loss, (0, 1, 2)))(*inputs).jaxpr).operations == 3 * forward
