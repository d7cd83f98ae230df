from unittest.mock import Mock

import pytest

from diabolo_jax import process

TRIM, MMAP, ARENAS = (-1, -1), (-4, 0), (-8, 1)
"""Of `mallopt`, from glibc's malloc.h."""


@pytest.mark.parametrize(
    ("cores", "chosen", "made"),
    [
        (2, None, {TRIM, MMAP, ARENAS}),
        (96, None, {TRIM, MMAP}),
        (2, "MALLOC_ARENA_MAX", {TRIM, MMAP}),
    ],
)
def test_one_arena_is_forced_neither_on_many_cores_nor_on_a_user(monkeypatch, cores, chosen, made):
    libc = Mock()
    monkeypatch.setattr(process.os, "environ", {chosen: "4"})
    monkeypatch.setattr(process.os, "cpu_count", lambda: cores)
    monkeypatch.setattr(process.platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(process.ctypes, "CDLL", lambda _: libc)
    process.tune_allocator()
    assert {call.args for call in libc.mallopt.call_args_list} == made
