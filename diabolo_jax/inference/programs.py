"""A cache of compiled programs, under a key that is known without tracing.

JAX's own cache finds a program by its lowered form, so a start still has to import Flax, build
the network and trace it. `jax.export` saves those steps, but not the compilation. And JAX's cache
is a setting of the whole process, which is not a library's to change.
"""

import gzip
import hashlib
import os
import pickle
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.sharding import Mesh
from jax.stages import Compiled, Lowered

import data_pipelines
import diabolo_jax
from diabolo_jax.devices import compiler_options
from diabolo_jax.files import replacing

LIBRARIES = ("jax", "jaxlib", "flax", "numpy")
COMPILER_FLAGS = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
JAX_OPTIONS = ("jax_default_matmul_precision", "jax_enable_x64")
_ONE_THREAD = threading.RLock()
SOURCE = [
    hashlib.sha256(file.read_bytes()).hexdigest()
    for package in (data_pipelines, diabolo_jax)
    for file in sorted(Path(package.__path__[0]).rglob("[!.]*.py"))
]
"""Read on import, since an upgrade may replace the files under a long run."""


def cached_program(key: object, mesh: Mesh, lower: Callable[[], Lowered]) -> Compiled:
    """The `repr` of `key` must tell apart the programs that the packages' source can lower.

    With None, the lowered program is the key. The cache only saves time, so no fault in it is
    worth stopping for.
    """
    if jax.process_count() > 1:  # It is not safe for one host to load while the others compile.
        return lower().compile()
    lower = cache(lower)
    key = (key, SOURCE) if key else (lower().as_text(), lower().in_tree, lower().out_tree)
    name = hashlib.sha256(repr((key, _machine(mesh))).encode()).hexdigest()
    path = platformdirs.user_cache_path("diabolo") / "programs" / f"{name}.gz"
    with suppress(Exception):  # Gzip's checksum keeps damaged machine code from running.
        code, inputs, outputs = pickle.loads(gzip.decompress(path.read_bytes()))
        return deserialize_and_load(code, inputs, outputs, None, list(mesh.devices.flat))
    program = _compile_afresh(lower())
    with suppress(Exception), replacing(path) as file:
        file.write(gzip.compress(pickle.dumps(serialize(program)), compresslevel=1))
    return program


@contextmanager
def jax_option(name: str, value: object) -> Iterator[None]:
    """Sets one of JAX's options, and puts the host's value back."""
    with _ONE_THREAD:
        before = getattr(jax.config, name)
        jax.config.update(name, value)
        try:
            yield
        finally:
            jax.config.update(name, before)


def _compile_afresh(lowered: Lowered) -> Compiled:
    """A CPU program that came from JAX's own cache would be serialised without its kernels."""
    with jax_option("jax_enable_compilation_cache", False):
        reset_cache()  # Or JAX goes by what the option was when it first looked.
        try:
            return lowered.compile()
        finally:
            reset_cache()


def _machine(mesh: Mesh) -> list[object]:
    """A cluster's nodes share a home folder, but not always an instruction set."""
    processor = Path("/proc/cpuinfo")
    text = processor.read_text() if processor.exists() else ""
    return [
        re.findall(r"^(?:flags|Features).*", text, re.MULTILINE)[:1],
        [(each.id, each.device_kind, each.client.platform_version) for each in mesh.devices.flat],
        [version(name) for name in LIBRARIES],
        compiler_options(mesh),
        [os.environ.get(name) for name in COMPILER_FLAGS],
        [getattr(jax.config, name) for name in JAX_OPTIONS],
    ]
