"""`model.json`: the metadata of a work folder or an export."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec

from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_photos import TrainingPhotos
from diabolo_jax.checkpoints.migrations import current_name
from diabolo_jax.files import replacing
from diabolo_jax.settings import Settings, Thresholds, flatten, out_of_range

FORMAT = 2
FILE = "model.json"
TENSORS = "model.safetensors"
"""An export has this file in place of checkpoints."""

GENERATIONS = ", itself from "
"""In an origin, it follows an earlier model."""

MAX_BYTES = 16 << 20
MAX_WEIGHTS = 1 << 30

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Metadata:
    settings: Settings
    taxonomy: Taxonomy
    origin: str
    """Of the weights that training started from."""
    fingerprints: dict[str, str]
    """Of each stream that it was trained on."""
    layout: dict[str, Shapes]
    """Every tensor, grouped by the vector that holds it in a checkpoint."""
    thresholds: Thresholds = Thresholds()
    pretrained: dict[str, str] = field(default_factory=dict)
    """The address of each part whose weights are a public network's, and are not saved."""
    exported_step: int | None = None
    """None in a work folder, where each checkpoint has its own."""
    format: int = FORMAT
    learned: TrainingPhotos | None = None
    """With what its `init` had learned. Version 0.1.0 kept none: see `recall`."""
    lexicon: tuple[str, ...] = ()
    """The words of each entry of the head's lexicon, without which it takes no new phrase."""

    @property
    def shapes(self) -> Shapes:
        return {name: shape for group in self.layout.values() for name, shape in group.items()}

    @property
    def is_export(self) -> bool:
        return self.exported_step is not None


@dataclass(frozen=True)
class _Version:
    format: int


def read_metadata(folder: Path) -> Metadata:
    path = folder / FILE
    if not path.exists():
        raise UserError(
            f"{folder} holds no model: it has no {FILE}. "
            "Give the --workdir of a run, an export, or hf://OWNER/NAME."
        )
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        return _decode(content.decode("utf-8-sig"), path)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}. Restore it from a copy.") from error


def write_metadata(folder: Path, metadata: Metadata) -> None:
    if fault := _fault(metadata):
        raise UserError(f"This model could not be opened again: {fault}.")
    if len(encoded := encode(metadata)) > MAX_BYTES:
        raise UserError(
            f"This model could not be opened again: the list of its photos takes {FILE} over "
            f"{MAX_BYTES >> 20} MB. Train on at most 300,000 photos, counting those of its init."
        )
    if (folder / TENSORS).exists():
        raise UserError(
            f"{folder} holds an export. Train in another --workdir, with init={folder}."
        )
    with replacing(folder / FILE) as file:
        file.write(encoded)


def encode(metadata: Metadata) -> bytes:
    return msgspec.json.format(msgspec.json.encode(replace(metadata, format=FORMAT)), indent=1)


def _decode(text: str, path: Path) -> Metadata:
    if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
        raise UserError(f"{path} is in format {version}. Upgrade diabolo-jax to open it.")
    metadata = msgspec.json.decode(text, type=Metadata)
    if fault := _fault(metadata):
        raise ValueError(fault)
    layout = {
        group: {current_name(name, version): shape for name, shape in shapes.items()}
        for group, shapes in metadata.layout.items()
    }
    metadata, settings = replace(metadata, layout=layout), metadata.settings
    if not metadata.learned and DATASETS.get(settings.data.dataset).is_label_file:
        data = replace(settings.data, split_rule="names")
        return replace(metadata, settings=replace(settings, data=data))
    return metadata


def _fault(metadata: Metadata) -> str | None:
    """What is wrong with values whose types are right."""
    values, taxonomy = flatten(asdict(metadata.settings)), metadata.taxonomy
    if fault := next(filter(None, map(out_of_range, values, values.values())), None):
        return fault
    if not all(0 <= threshold <= 1 for threshold in metadata.thresholds.levels):
        return "each threshold must be from 0 to 1"
    if not taxonomy.classes or len(taxonomy.classes) != len(taxonomy.class_ids):
        return "the taxonomy must have classes, and an id for each"
    if any(len(verb.roles) > 2 for verb in taxonomy.verbs):
        return "a verb has more roles than a target and an instrument"
    shapes = metadata.shapes.values()
    if any(side < 0 for shape in shapes for side in shape):
        return "the layout has a negative size"
    if not 0 < sum(map(math.prod, shapes)) <= MAX_WEIGHTS:
        return f"the layout must hold from 1 to {MAX_WEIGHTS:,} weights"
    return None
