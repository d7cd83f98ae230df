"""`model.json`: what a saved model says about itself."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.files import replacing
from diabolo_jax.settings import Settings

FORMAT = 1
FILE = "model.json"


@dataclass(frozen=True)
class Description:
    settings: Settings
    taxonomy: Taxonomy
    origin: str
    """Of the weights that training started from."""
    fingerprints: dict[str, str]
    """Of each stream that it was trained on."""
    layout: dict[str, dict[str, tuple[int, ...]]]
    """Which tensors each of a checkpoint's vectors holds."""
    format: int = FORMAT


@dataclass(frozen=True)
class _Version:
    format: int


def read_description(folder: Path) -> Description:
    path = folder / FILE
    if not path.exists():
        raise UserError(f"{folder} holds no model: it has no {FILE}. Give the --workdir of a run.")
    content = path.read_bytes()
    try:
        if (version := msgspec.json.decode(content, type=_Version).format) > FORMAT:
            raise UserError(f"{path} is in format {version}. Upgrade diabolo-jax to open it.")
        return msgspec.json.decode(content, type=Description)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def write_description(folder: Path, description: Description) -> None:
    with replacing(folder / FILE) as file:
        file.write(msgspec.json.format(msgspec.json.encode(description), indent=1))
