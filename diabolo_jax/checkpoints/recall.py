"""What a model has learned from, even if its metadata is older than the list of that."""

from contextlib import suppress
from dataclasses import replace

from data_pipelines import identity, records
from data_pipelines.errors import UserError
from data_pipelines.formats.own.label_file import LabelFile
from data_pipelines.learned import Learned
from data_pipelines.settings import DataSettings
from diabolo_jax.checkpoints.metadata import GENERATIONS, Metadata

UNKNOWN = "the model has no full list of its training photos, so some of these may be among them"


def learned_by(metadata: Metadata) -> Learned:
    if metadata.learned:
        return metadata.learned
    data = metadata.settings.data
    learned = Learned(complete=bool(metadata.fingerprints) and not _had_a_model(metadata))
    for stream, fingerprint in metadata.fingerprints.items():
        found = Learned(complete=False)
        with suppress(UserError, OSError):
            found = _recover(data, stream, fingerprint) or found
        learned |= found
    return learned


def with_learned(metadata: Metadata) -> Metadata:
    return replace(metadata, learned=learned_by(metadata))


def knows_own_photos(metadata: Metadata) -> bool:
    """Whether it lists whatever photos of a user's it has learned from."""
    learned = learned_by(metadata)
    is_unlisted = metadata.settings.data.dataset == "own" and not learned.photos
    return learned.complete or not (is_unlisted or " steps on own with " in metadata.origin)


def is_in_doubt(metadata: Metadata, data: DataSettings) -> bool:
    """Without a list, only the side of a benchmark that was held out is sure to be new."""
    trained = metadata.settings.data
    is_held_out = data.dataset == trained.dataset != "own" and not _had_a_model(metadata)
    return not (learned_by(metadata).complete or is_held_out)


def check_held_out(metadata: Metadata, data: DataSettings) -> None:
    """What a benchmark's splits tell by themselves."""
    trained = metadata.settings.data
    is_same = data.dataset == trained.dataset and data.dataset in ("vcoco", "h2o")
    if is_same and (trained.eval_split, data.eval_split) == ("test", "val"):
        raise UserError(
            f"The model learned from {data.dataset}'s val photos, so they give no score. "
            "Use data.eval_split=test."
        )


def _had_a_model(metadata: Metadata) -> bool:
    return GENERATIONS in metadata.origin


def _recover(data: DataSettings, stream: str, fingerprint: str) -> Learned | None:
    """From the records that it trained on, or from own labels that still give the same ones."""
    if data.dataset == "drawn":
        return None
    is_own = data.dataset == "own" and stream == "interactions"
    if kept := records.with_fingerprint(data, fingerprint):
        if not is_own:
            return Learned.of(kept)
        with suppress(UserError, OSError):
            folder = LabelFile(data).folder
            files = (folder / str(scene.id) for scene in kept.scenes())
            contents = b"".join(identity.of_content(file.read_bytes()) for file in files)
            return Learned.of(replace(kept, manifest=replace(kept.manifest, contents=contents)))
    if is_own and (again := records.prepare(data, "interactions")).fingerprint == fingerprint:
        return Learned.of(again)
    return None
