from unittest.mock import Mock

import pytest

from diabolo_jax import process

TRIM, MMAP, ARENAS = (-1, -1), (-4, 0), (-8, 1)
"""Of `mallopt`, from glibc's malloc.h."""


@pytest.mark.parametrize(
    ("cores", "training", "chosen", "made"),
    [
        (2, False, None, {TRIM, MMAP, ARENAS}),
        (2, True, None, {TRIM, MMAP}),
        (96, False, None, {TRIM, MMAP}),
        (2, False, "MALLOC_ARENA_MAX", {TRIM, MMAP}),
    ],
)
def test_one_arena_is_only_for_prediction_on_few_cores(monkeypatch, cores, training, chosen, made):
    libc = Mock()
    monkeypatch.setattr(process.os, "environ", {chosen: "4"})
    monkeypatch.setattr(process.os, "cpu_count", lambda: cores)
    monkeypatch.setattr(process.platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(process.ctypes, "CDLL", lambda _: libc)
    process.tune_allocator(training)
    assert {call.args for call in libc.mallopt.call_args_list} == made
