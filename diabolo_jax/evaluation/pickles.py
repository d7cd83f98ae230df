"""Pickles of plain data and NumPy values, read without letting them run code.

A file never reaches NumPy's own constructors, which can be made to treat bytes as pointers.
It gets stand-ins that turn arrays into lists and scalars into Python's.
"""

import pickle
import struct
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, BinaryIO, ClassVar

import numpy as np


class CacheTemplate(dict):
    """Stands in for the class of UPT's and PViC's rows, in which an absent key reads as these."""

    AGENT = 0.0
    ROLE: ClassVar = [0.0, 0.0, 0.1, 0.1, 0.0]


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.decoder = cache(partial(_decoder, np.dtype(self.code).newbyteorder(state[1])))

    def read(self, data: bytes | str) -> Sequence[Any]:
        # Python 2 wrote bytes as text.
        return self.decoder(len(data))(data.encode("latin1") if isinstance(data, str) else data)


def _decoder(dtype: np.dtype, size: int) -> Callable[[bytes], Sequence[Any]]:
    if dtype.char in "fd":
        # Rows hold millions of floats in fives, where `struct` is several times as quick.
        return struct.Struct(f"{dtype.byteorder}{size // dtype.itemsize}{dtype.char}").unpack
    # `frombuffer` refuses any type that holds objects.
    return lambda data: np.frombuffer(data, dtype).tolist()


class _Array(list):
    __slots__ = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        values = dtype.read(data)
        if len(shape) > 1:
            values = np.reshape(values, shape, order="F" if fortran else "C").tolist()
        self.extend(values)

    def __float__(self) -> float:
        (value,) = self
        return float(value)


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.__setstate__((None, shape, dtype, order == "F", data))
    return array


_STAND_INS: dict[str, object] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": lambda dtype, data: dtype.read(data)[0],
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": lambda *_: {},
    # Protocols 0 and 1 build a subclass of dict through this. The types are only ever named.
    "copy_reg._reconstructor": lambda cls, _, items: cls(items),
    **{f"builtins.{name}": None for name in ("dict", "list", "float")},
    # Python 3 spells bytes with these two in the protocols that Python 2 can read.
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "builtins.bytes": lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name.rpartition(".")[2] == "CacheTemplate":  # Each fork has it in another module.
            return CacheTemplate
        key = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        key = key.replace("__builtin__.", "builtins.")
        if key not in _STAND_INS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
        return _STAND_INS[key]


def load(file: BinaryIO) -> Any:
    return _Unpickler(file, encoding="latin1").load()


def encode_list(items: Iterable[object]) -> Iterator[bytes]:
    """A pickled list, an item at a time, so that a long one is never in memory.

    The V-COCO script was written for Python 2, which knows no protocol after 2.
    """
    header = pickle.PROTO + bytes([2])
    yield header + pickle.EMPTY_LIST
    for item in items:
        yield pickle.dumps(item, 2).removeprefix(header).removesuffix(pickle.STOP) + pickle.APPEND
    yield pickle.STOP
