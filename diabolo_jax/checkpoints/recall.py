"""What a model has learned from, even if its metadata is older than the list of that."""

import re
from contextlib import suppress
from dataclasses import replace

from data_pipelines import photo_hashes, records
from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings
from data_pipelines.training_photos import TrainingPhotos
from diabolo_jax.checkpoints.metadata import GENERATIONS, Metadata

UNKNOWN = "the model has no full list of its training photos, so some of these may be among them"


def learned_by(metadata: Metadata) -> TrainingPhotos:
    if metadata.learned:
        return metadata.learned
    data = metadata.settings.data
    learned = TrainingPhotos(complete=bool(metadata.fingerprints) and not _had_a_model(metadata))
    for stream, fingerprint in metadata.fingerprints.items():
        found = TrainingPhotos(complete=False)
        with suppress(UserError, OSError):
            found = _recover(data, stream, fingerprint) or found
        learned |= found
    return learned


def with_learned(metadata: Metadata) -> Metadata:
    return replace(metadata, learned=learned_by(metadata))


def knows_own_photos(metadata: Metadata) -> bool:
    """Whether it lists whatever photos of a user's it has learned from."""
    learned = learned_by(metadata)
    unlisted = re.findall(r" steps on (\w+) with ", metadata.origin)
    if not learned.photos:
        unlisted.append(metadata.settings.data.dataset)
    return learned.complete or not any(DATASETS.get(name).is_label_file for name in unlisted)


def is_in_doubt(metadata: Metadata, data: DataSettings) -> bool:
    """Without a list, only the side of a benchmark that was held out is sure to be new."""
    trained = metadata.settings.data
    is_same = data.dataset == trained.dataset and not DATASETS[data.dataset].is_label_file
    return not (learned_by(metadata).complete or (is_same and not _had_a_model(metadata)))


def check_held_out(metadata: Metadata, data: DataSettings) -> None:
    """What a benchmark's splits tell by themselves."""
    trained = metadata.settings.data
    is_same = data.dataset == trained.dataset and DATASETS[data.dataset].trains_on_val
    if is_same and (trained.eval_split, data.eval_split) == ("test", "val"):
        raise UserError(
            f"The model learned from {data.dataset}'s val photos, so they give no score. "
            "Use data.eval_split=test."
        )


def _had_a_model(metadata: Metadata) -> bool:
    return GENERATIONS in metadata.origin


def _recover(data: DataSettings, stream: str, fingerprint: str) -> TrainingPhotos | None:
    """From the records that it trained on, or from own labels that still give the same ones."""
    dataset = DATASETS.get(data.dataset)
    if dataset.is_synthetic:
        return None
    is_own = dataset.is_label_file and stream == "interactions"
    if kept := records.with_fingerprint(data, fingerprint):
        if not is_own:
            return TrainingPhotos.of(kept)
        with suppress(UserError, OSError):
            files = [file for each in kept.scenes() if (file := dataset.photo_file(data, each.id))]
            if len(files) == kept.count:
                hashes = b"".join(photo_hashes.of_content(file.read_bytes()) for file in files)
                return TrainingPhotos.of(
                    replace(kept, manifest=replace(kept.manifest, contents=hashes))
                )
    if is_own and (again := records.prepare(data, "interactions")).fingerprint == fingerprint:
        return TrainingPhotos.of(again)
    return None
