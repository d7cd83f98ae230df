"""Reads a MODEL argument as plain data. Nothing that it holds or names is imported or run."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from safetensors import SafetensorError, deserialize

from data_pipelines.errors import UserError
from data_pipelines.storage import in_bucket, location
from diabolo_jax.checkpoints import hub
from diabolo_jax.checkpoints.metadata import FILE, TENSORS, Metadata, Shapes, read_metadata
from diabolo_jax.checkpoints.migrations import current_name
from diabolo_jax.checkpoints.pretrained import addresses, pretrained_weights
from diabolo_jax.checkpoints.privacy import without_paths
from diabolo_jax.registry import DETECTORS, FEATURES, HEADS

if TYPE_CHECKING:
    from diabolo_jax.models.diabolo import Diabolo

PRETRAINED = Path(__file__).parents[1] / "pretrained"
"""The export that ships with the package."""
CURE = "Download or export the model again."


class Checkpoint(NamedTuple):
    folder: Path
    metadata: Metadata
    weights: dict[str, np.ndarray]
    step: int

    def all_weights(self) -> dict[str, np.ndarray]:
        """With those of its pretrained networks, which are fetched if need be."""
        return pretrained_weights(self.metadata.settings.model) | self.weights

    def module(self) -> "Diabolo":
        """The network with the stored weights. Only this needs Flax, which is slow to import."""
        from diabolo_jax.models.diabolo import Diabolo
        from diabolo_jax.models.weights import stored_weights, with_weights

        model = Diabolo(self.metadata.settings.model, self.metadata.taxonomy)
        wanted = {name: value.shape for name, value in stored_weights(model).items()}
        check_shapes(self.folder / FILE, self.metadata.shapes, wanted)
        return with_weights(model, self.weights)


def locate(model: str | os.PathLike) -> Path:
    """The folder that a MODEL names. One on the Hub is fetched first."""
    name = os.fspath(model)
    if name == PRETRAINED.name and not Path(name, FILE).exists():
        return PRETRAINED
    if name.startswith(hub.SCHEME):
        return hub.fetch(name, FILE, TENSORS)
    if "://" in name and not in_bucket(name):
        raise UserError(f"Cannot open {name}. Give a folder, gs://BUCKET/DIR or hf://OWNER/NAME.")
    return location(name)


def read_checkpoint(model: str | os.PathLike) -> Checkpoint:
    """The EMA of a work folder's default checkpoint, or an export's weights."""
    folder = locate(model)
    metadata = read_metadata(folder)
    DETECTORS.check(metadata.settings.model.detector)
    HEADS.check(metadata.settings.model.pairing)
    FEATURES.check(metadata.settings.model.features)
    if metadata.pretrained != addresses(metadata.settings.model):
        raise UserError(
            f"{folder} stands on networks that this version lacks. Upgrade diabolo-jax."
        )
    if (step := metadata.exported_step) is None:
        return Checkpoint(folder, metadata, *_read_workdir(folder, metadata))
    # An export does not get to choose where this machine reads data or writes records.
    metadata = replace(metadata, settings=without_paths(metadata.settings))
    return Checkpoint(folder, metadata, _read_tensors(folder / TENSORS, metadata), step)


def check_shapes(source: Path, found: Shapes, wanted: Shapes) -> None:
    for name in sorted(found.keys() | wanted.keys()):
        if name not in found:
            raise _damaged(source, f"it lacks the tensor {name!r}")
        if name not in wanted:
            raise _damaged(source, f"it has a tensor {name!r} that the model does not use")
        if found[name] != wanted[name]:
            raise _damaged(source, f"its tensor {name!r} is {found[name]}, not {wanted[name]}")


@contextmanager
def _sparing_the_root_logger() -> Iterator[None]:
    """Orbax configures it if it has no handler, and the host's own `basicConfig` is then void."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


@_sparing_the_root_logger()
def _read_workdir(folder: Path, metadata: Metadata) -> tuple[dict[str, np.ndarray], int]:
    # An export needs neither Orbax nor Flax, which are slow to import.
    from diabolo_jax.checkpoints.manager import Checkpoints
    from diabolo_jax.checkpoints.packing import Packing

    packing = Packing(metadata.layout)
    vectors, step = Checkpoints(folder).restore_model(packing.sizes)
    return dict(packing.unpack(vectors, np)), step


def _read_tensors(path: Path, metadata: Metadata) -> dict[str, np.ndarray]:
    shapes, format = metadata.shapes, metadata.format
    if not path.exists():
        raise UserError(f"{path} is missing. {CURE}")
    try:
        tensors = {current_name(k, format): v for k, v in deserialize(path.read_bytes())}
    except SafetensorError as error:
        raise _damaged(path, str(error)) from error
    check_shapes(path, {name: tuple(tensor["shape"]) for name, tensor in tensors.items()}, shapes)
    weights = {}
    for name, tensor in tensors.items():
        if tensor["dtype"] != "F32":
            raise _damaged(path, f"its tensor {name!r} is {tensor['dtype']}, not F32")
        weights[name] = np.frombuffer(tensor["data"], "<f4").reshape(shapes[name])
        if not np.isfinite(weights[name]).all():
            raise _damaged(path, f"its tensor {name!r} is not finite")
    return weights


def _damaged(path: Path, fault: str) -> UserError:
    return UserError(f"{path} is damaged: {fault}. {CURE}")
