"""Writes an export: all of it or none, and over nothing but an earlier export."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import safetensors.numpy

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.metadata import FILE, TENSORS, encode
from diabolo_jax.checkpoints.privacy import for_publishing
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.drafts import Draft
from diabolo_jax.export.card import model_card, recorded_scores
from diabolo_jax.files import naming

CARD, PROGRAM, EXAMPLE = "README.md", "model.stablehlo", "example.py"


def export_files(stored: Checkpoint, stablehlo: bool) -> dict[str, bytes]:
    """By name. The metadata is last, since it is what makes a folder a model."""
    stored.module()  # Refuses tensors that are not those of the model.
    if not all(np.isfinite(tensor).all() for tensor in stored.weights.values()):
        raise UserError(f"{stored.folder} has weights that are not finite. Train it again.")
    metadata = for_publishing(stored.metadata, stored.step)
    files = {
        TENSORS: safetensors.numpy.save(stored.weights),
        CARD: model_card(metadata, recorded_scores(stored), stablehlo).encode(),
    }
    if stablehlo:
        from diabolo_jax.export.stablehlo import serialised_program

        files[PROGRAM] = serialised_program(stored)
        files[EXAMPLE] = Path(__file__).with_name(EXAMPLE).read_bytes()
    return files | {FILE: encode(metadata)}


def write_folder(folder: Path, files: Mapping[str, bytes], replace: bool = False) -> None:
    """The folder is filled, not swapped: it may be a mount, a clone, or where the shell stands."""
    with naming(folder), ExitStack() as stack:
        drafts = {name: stack.enter_context(closing(Draft(folder))) for name in files}
        for name, draft in drafts.items():
            draft.path.write_bytes(files[name])
            draft.sync()
        # Signals interrupt only the main thread, which waits for this one even so.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_publish, folder, drafts, _exported(folder) if replace else set()).result()


def _exported(folder: Path) -> set[str]:
    return {CARD, TENSORS, FILE} | ({PROGRAM, EXAMPLE} if (folder / PROGRAM).exists() else set())


def _publish(folder: Path, drafts: Mapping[str, Draft], earlier: set[str]) -> None:
    if taken := [name for name in drafts.keys() - earlier if os.path.lexists(folder / name)]:
        raise UserError(f"Cannot write {folder / min(taken)}: it exists. Name another folder.")
    for name, draft in drafts.items():
        draft.publish(folder / name, replace=name in earlier)
    for name in earlier - drafts.keys():
        (folder / name).unlink(missing_ok=True)
