"""MATLAB's `.mat` files, up to version 7."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.formats.files import reading

_INT8, _INT32, _UINT32, _DOUBLE, _MATRIX, _COMPRESSED = 1, 5, 6, 9, 14, 15
_CELL_CLASS, _DOUBLE_CLASS = 1, 6


def read_variables(path: Path, *names: str) -> list[np.ndarray]:
    from scipy.io import loadmat  # Slow to import.

    with reading(path):
        file = path.open("rb")
    try:
        with file:
            found = loadmat(file, variable_names=names)
    except Exception as error:  # A damaged file can raise anything.
        raise UserError(
            f"Cannot read {path} as a .mat file: {error}. Fetch it again, or save it with -v7."
        ) from None
    if absent := [name for name in names if name not in found]:
        raise UserError(f"{path} has no variable {absent[0]}. See docs/data.md for what it holds.")
    return [found[name] for name in names]


def encode_cells(
    name: str, shape: tuple[int, int], cells: Mapping[tuple[int, int], np.ndarray]
) -> bytes:
    """A file with one cell array of matrices, which is empty but for `cells`.

    SciPy's writer takes 45 seconds over the 6 million cells of one set of HICO-DET's results.
    """
    parts = [_doubles(np.zeros((0, 0)))] * (shape[0] * shape[1])
    for (row, column), matrix in cells.items():
        parts[row + column * shape[0]] = _doubles(matrix)
    packed = zlib.compress(_array(_CELL_CLASS, shape, name, b"".join(parts)), 1)
    header = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM"
    return header + struct.pack("<II", _COMPRESSED, len(packed)) + packed


def _doubles(matrix: np.ndarray) -> bytes:
    content = _element(_DOUBLE, matrix.astype("<f8").tobytes("F"))
    return _array(_DOUBLE_CLASS, matrix.shape, "", content)


def _array(kind: int, shape: tuple[int, ...], name: str, content: bytes) -> bytes:
    flags, sides = struct.pack("<II", kind, 0), struct.pack("<ii", *shape)
    head = _element(_UINT32, flags) + _element(_INT32, sides) + _element(_INT8, name.encode())
    return _element(_MATRIX, head + content)


def _element(kind: int, content: bytes) -> bytes:
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)
