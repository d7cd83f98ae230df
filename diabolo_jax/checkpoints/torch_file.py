"""Reads PyTorch's two file formats into NumPy, without PyTorch and without running their code."""

import collections
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from data_pipelines.errors import UserError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
STORAGE_TYPES = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "LongStorage": "<i8",
}


def _tensor(
    storage: np.ndarray, offset: int, shape: tuple, strides: tuple, *_: object
) -> np.ndarray:
    # Unlike `as_strided`, this constructor refuses a view that reaches outside the storage.
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [size * gap for gap in strides])


class _Ignored:
    """Stands in for the command-line arguments that effdet's training script saves."""


ALLOWED = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("argparse", "Namespace"): _Ignored,
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
    **{("torch", name): np.dtype(code) for name, code in STORAGE_TYPES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, file: IO[bytes], storage: Callable[[str, np.dtype, int], np.ndarray]
    ) -> None:
        super().__init__(file)
        self.storage = storage

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is no tensor")
        return ALLOWED[module, name]

    def persistent_load(self, reference: tuple) -> np.ndarray:
        _, dtype, key, _, count = reference[:5]
        return self.storage(key, dtype, count)


def read_torch_file(path: Path) -> Any:
    """What `torch.save` was given, with arrays in place of tensors."""
    try:
        return _read_zip(path) if zipfile.is_zipfile(path) else _read_legacy(path)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise UserError(
            f"Cannot read {path} as PyTorch weights: {error}. "
            "Give a whole file written by torch.save(model.state_dict(), ...)."
        ) from error


def _read_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]

        def storage(key: str, dtype: np.dtype, count: int) -> np.ndarray:
            return np.frombuffer(archive.read(f"{root}/data/{key}"), dtype, count)

        with archive.open(f"{root}/data.pkl") as file:
            return _Unpickler(file, storage).load()


def _read_legacy(path: Path) -> Any:
    """Five pickles, then the storages, which are filled in behind the tensors that view them."""
    storages: dict[str, np.ndarray] = {}

    def storage(key: str, dtype: np.dtype, count: int) -> np.ndarray:
        return storages.setdefault(key, np.zeros(count, dtype))

    with path.open("rb") as file:
        if _Unpickler(file, storage).load() != LEGACY_MAGIC:
            raise ValueError("it is in neither of PyTorch's formats")
        _version, _system, content, keys = (_Unpickler(file, storage).load() for _ in range(4))
        for key in keys:
            file.read(8)  # The number of elements, again.
            if file.readinto(storages[key].data) != storages[key].nbytes:
                raise EOFError("it is cut short")
    return content
