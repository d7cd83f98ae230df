"""MATLAB's `.mat` files, up to version 7."""

from pathlib import Path

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.formats.files import reading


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
