"""Writes an export: all of it or none, and over nothing but an earlier export."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import safetensors.numpy

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints.metadata import FILE, TENSORS, encode
from diabolo_jax.checkpoints.privacy import for_publishing
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.export.card import model_card, recorded_scores
from diabolo_jax.export.stablehlo import serialised_program
from diabolo_jax.files import TemporaryFile, naming

CARD, PROGRAM, EXAMPLE = "README.md", "model.stablehlo", "example.py"


def export_files(checkpoint: Checkpoint, stablehlo: bool) -> dict[str, bytes]:
    """By name. The metadata is last, since it is what makes a folder a model."""
    checkpoint.module()  # Refuses tensors that are not those of the model.
    if not all(np.isfinite(tensor).all() for tensor in checkpoint.weights.values()):
        raise UserError(f"{checkpoint.folder} has weights that are not finite. Train it again.")
    metadata = for_publishing(checkpoint.metadata, checkpoint.step)
    files = {
        TENSORS: safetensors.numpy.save(checkpoint.weights),
        CARD: model_card(metadata, recorded_scores(checkpoint), stablehlo).encode(),
    }
    if stablehlo:
        files[PROGRAM] = serialised_program(checkpoint)
        files[EXAMPLE] = Path(__file__).with_name(EXAMPLE).read_bytes()
    return files | {FILE: encode(metadata)}


def write_folder(folder: Path, files: Mapping[str, bytes], replace: bool = False) -> None:
    """The folder is filled, not swapped: it may be a mount, a clone, or where the shell stands."""

    def publish() -> None:
        earlier = {CARD, TENSORS, FILE} if replace else set()
        if replace and (folder / PROGRAM).exists():
            earlier |= {PROGRAM, EXAMPLE}
        if taken := [name for name in files.keys() - earlier if os.path.lexists(folder / name)]:
            raise UserError(f"Cannot write {folder / min(taken)}: it exists. Name another folder.")
        for name, temporary in written.items():
            temporary.publish(folder / name, replace=name in earlier)
        for name in earlier - files.keys():
            (folder / name).unlink(missing_ok=True)

    with naming(folder), ExitStack() as stack:
        written = {name: stack.enter_context(TemporaryFile(folder)) for name in files}
        for name, temporary in written.items():
            temporary.path.write_bytes(files[name])
            os.fsync(temporary.descriptor)  # A full disk shows before any file is replaced.
        # Signals interrupt only the main thread, which waits for this one even so.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(publish).result()
