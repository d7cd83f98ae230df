"""The cache of compiled programs saves time, and never changes a result."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from diabolo_jax.devices import data_mesh
from diabolo_jax.inference import programs
from diabolo_jax.inference.programs import cached_program

VALUES = np.arange(4, dtype=np.float32)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "diabolo"


def was_traced(factor, key=None):
    """Multiplies through the cache, and checks the product."""
    traced = []

    def lower():
        traced.append(factor)
        return jax.jit(lambda values: values * factor).lower(VALUES)

    program = cached_program(key or factor, data_mesh(), lower)
    np.testing.assert_array_equal(program(VALUES), VALUES * factor)
    return bool(traced)


def test_each_program_is_traced_once(cache):
    assert [was_traced(factor) for factor in (2, 3, 2, 3)] == [True, True, False, False]


def test_changed_source_gets_its_own_program(cache, monkeypatch):
    for source, factor in (("first", 2), ("a change", 3)):
        monkeypatch.setattr(programs, "SOURCE", [source])
        assert was_traced(factor, "the same")


def test_several_hosts_each_compile_their_own(cache, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    assert [was_traced(2), was_traced(2)] == [True, True]


def test_other_libraries_or_options_get_their_own_program(cache, monkeypatch):
    was_traced(2)
    with jax.default_matmul_precision("highest"):
        assert was_traced(2)
    monkeypatch.setattr(programs, "version", lambda name: "99")
    assert was_traced(2)
    assert len(list(cache.rglob("*.gz"))) == 3


def test_a_damaged_entry_is_replaced(cache):
    was_traced(2)
    (path,) = cache.rglob("*.gz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert [was_traced(2), was_traced(2)] == [True, False]


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.write_text("A file is in the way.")
    assert [was_traced(2), was_traced(2)] == [True, True]


def test_the_hosts_own_cache_neither_spoils_ours_nor_is_turned_off(tmp_path):
    script = """
import os, jax, numpy as np
from diabolo_jax.devices import data_mesh
from diabolo_jax.inference.programs import cached_program

values, options = np.arange(4.0), dict(jax.config.values)
lower = lambda: jax.jit(lambda x: jax.numpy.sin(x) + 1).lower(values)
lower().compile()
for _ in range(2):
    assert np.allclose(cached_program("sine", data_mesh(), lower)(values), np.sin(values) + 1)
entries = lambda: len(os.listdir(jax.config.jax_compilation_cache_dir))
before = entries()
jax.numpy.cos(values)
assert entries() > before and options.items() <= jax.config.values.items()
"""
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path),
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
