import subprocess
import sys
from pathlib import Path

from benchmarks.counting import launches

CARELESS = """
import jax, jax.numpy as jnp
from flax import nnx
jax.config.update("jax_num_cpu_devices", 4)
from benchmarks.counting import launches, partitioned, strays
from diabolo_jax.devices import batch_sharding, data_mesh

maps = jax.ShapeDtypeStruct((4, 5, 5, 7), "float32", sharding=batch_sharding(data_mesh()))
model = nnx.Dict(bias=nnx.Param(jnp.zeros(7)))

def centre_thrice(maps):
    return jax.lax.fori_loop(0, 3, lambda _, x: x - x.mean((0, 1, 2)), maps)

for function in (centre_thrice, lambda x: jnp.roll(x, 1, 0), lambda x: x - x.mean(0)):
    every = launches(partitioned(jax.jit(function).trace(maps)))
    sent = [each for each in every if each.is_collective]
    print(sum(each.times * each.instruction.size for each in sent), len(strays(sent, model, 4)))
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


HLO = """
%sliced (a: f32[100], b: bf16[4]) -> bf16[4] {
  %a = f32[100]{0} parameter(0)
  %b = bf16[4]{0} parameter(1)
  %part = f32[4]{0} slice(%a), slice={[0:4]}
  ROOT %both = bf16[4]{0} add(%part, %b)
}
%body (x: bf16[4]) -> bf16[4] {
  %x = bf16[4]{0} parameter(0)
  %start = bf16[4]{0} all-reduce-start(%x), to_apply=%add
  ROOT %done = bf16[4]{0} all-reduce-done(%start)
}
ENTRY %main (w: f32[100], v: bf16[4]) -> bf16[4] {
  %w = f32[100]{0} parameter(0)
  %v = bf16[4]{0} parameter(1)
  %fused = bf16[4]{0} fusion(%w, %v), kind=kLoop, calls=%sliced
  %product = (f32[2,3]{1,0}, s8[4096]{0}) custom-call(%w, %v), custom_call_target="gemm"
  ROOT %loop = bf16[4]{0} while(%fused), body=%body, backend_config={"known_trip_count":{"n":"5"}}
}
"""


def test_kernels_and_bytes_are_counted_as_on_paper():
    found = [(each.times, each.bytes, each.is_collective) for each in launches(HLO)]
    assert found == [(1, 16 + 8 + 8, False), (1, 400 + 8 + 24, False), (5, 8 + 8, True)]
