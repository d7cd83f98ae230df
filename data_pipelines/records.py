"""Finds a stream's records, and builds them if they are missing or stale."""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import platformdirs
from etils import epath

from data_pipelines import arrays, datasets, record_cache
from data_pipelines.datasets.source import Source, Split
from data_pipelines.errors import MissingDataError, UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, UNREADABLE_PHOTOS
from data_pipelines.locks import waiting_lock
from data_pipelines.manifest import MANIFEST, TRUTH, Manifest, read_manifest
from data_pipelines.record_cache import Edition, Hold
from data_pipelines.scene import Scene
from data_pipelines.settings import DataSettings, Stream, batch_sizes
from data_pipelines.storage import in_bucket, location
from data_pipelines.summary import Summary
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_labels import rarity


class Address(NamedTuple):
    """Enough for another host to find the same records."""

    folder: str
    fingerprint: str
    chosen: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Records:
    """One stream's finished records."""

    folder: epath.Path
    manifest: Manifest
    settings: DataSettings
    chosen: tuple[int, ...] | None = None
    """The positions of the photos in use, unless all are."""
    hold: Hold | None = field(default=None, compare=False)

    def only(self, positions: Iterable[int]) -> "Records":
        return replace(self, chosen=tuple(positions))

    @property
    def whole(self) -> "Records":
        return replace(self, chosen=None)

    @property
    def positions(self) -> Sequence[int]:
        stored = sum(shard.count for shard in self.manifest.shards)
        return range(stored) if self.chosen is None else self.chosen

    @property
    def dataset(self) -> datasets.Dataset:
        """That of these photos, which for the plain stream is not that of the settings."""
        return datasets.of_source(self.manifest.name)

    @property
    def taxonomy(self) -> Taxonomy:
        return self.manifest.taxonomy

    @property
    def count(self) -> int:
        return len(self.positions)

    @property
    def fingerprint(self) -> str:
        """A digest of the labels and photos themselves: the same wherever they are prepared."""
        return self.manifest.fingerprint

    @property
    def address(self) -> Address:
        return Address(str(self.folder), self.fingerprint, self.chosen)

    @cached_property
    def summary(self) -> Summary:
        return Summary(self.manifest, self.scenes(), self.settings)

    @cached_property
    def verb_weights(self) -> np.ndarray:
        return rarity(self.summary.interactions.values())

    def scenes(self) -> list[Scene]:
        """The whole truth, without images, in the order of the records."""
        truth = arrays.decode((self.folder / TRUTH).read_bytes())
        return [Scene(**truth[position]) for position in self.positions]


def training_streams(settings: DataSettings) -> tuple[Stream, ...]:
    """The streams that training reads. The first one's taxonomy is the model's."""
    return tuple(batch_sizes(settings))


def check(settings: DataSettings, streams: Iterable[Stream]) -> None:
    """Raises at once if any of the streams has neither data nor records."""
    for stream in streams:
        _find(settings, stream)


def check_complete(records: Records) -> None:
    """A score on a part of a benchmark would pass for a score on all of it."""
    faults = records.manifest.faults
    lost = [name for why in (MISSING_PHOTOS, UNREADABLE_PHOTOS) for name in faults.get(why, ())]
    if lost and not records.dataset.is_label_file and not records.settings.allow_missing:
        raise UserError(
            f"{len(lost):,} of the {len(lost) + records.whole.count:,} photos of "
            f"{records.manifest.name} are missing or cannot be read, such as {lost[0]}. "
            f"{records.folder / MANIFEST} names them all. Fetch them (docs/data.md), or add "
            "--config.data.allow_missing=True to go on with the rest."
        )


def prepare(settings: DataSettings, stream: Stream) -> Records:
    """The stream's records, built first if need be. Own labels may leave none to score."""
    found = _find(settings, stream)
    if isinstance(found, Records):
        return found
    edition, home = Edition.of(found, settings), _home(settings)
    stamp = hashlib.sha256(f"{edition.stamp} {stream} {settings.split_rule}".encode())
    folder = home / f"{found.name}-{stamp.hexdigest()[:16]}"
    records = _open(folder, settings) or _build_once(
        found.name, _read(found, stream), folder, edition, settings
    )
    _point_at(folder, _pointer(settings, stream))
    # Records in a folder that the user names are meant to outlive their data.
    record_cache.remove_superseded(home, edition, also_orphans=not settings.records)
    return records


def with_fingerprint(settings: DataSettings, fingerprint: str) -> Records | None:
    found = (_open(folder, settings) for folder in _home(settings).glob("*-*") if folder.is_dir())
    return next((each for each in found if each and each.fingerprint == fingerprint), None)


def find_same(settings: DataSettings, stream: Stream, theirs: Address) -> Records:
    """The records that another host has prepared or, if they are out of reach, our own copy."""
    ours = _open(epath.Path(location(theirs.folder)), settings) or prepare(settings, stream)
    if ours.fingerprint != theirs.fingerprint:
        raise UserError(
            f"The {stream} records here ({ours.folder}) hold other photos or labels than the first "
            "host's. Run `diabolo prepare` once, with a data.records that every host can read."
        )
    return replace(ours, chosen=theirs.chosen)


def _open(folder: epath.Path, settings: DataSettings) -> Records | None:
    hold = Hold(folder)  # First, so that what is found whole stays whole.
    manifest = read_manifest(folder)
    return Records(folder, manifest, settings, hold=hold) if manifest else None


def _find(settings: DataSettings, stream: Stream) -> Source | Records:
    """The data or, on a machine without it, the records last prepared in `data.records`."""
    try:
        return datasets.find(settings, stream)
    except MissingDataError as absent:
        # What lies in the shared cache may be of any data.root, and this one may be mistyped.
        if not settings.records:
            raise
        pointer = _pointer(settings, stream)
        if pointer.exists() and (last := _open(pointer.parent / pointer.read_text(), settings)):
            return last
        raise UserError(
            f"{absent}\nNor does data.records ({settings.records}) hold whole {stream} records "
            "for this config. `diabolo prepare` writes them, on a machine that has the data."
        ) from None


def _home(settings: DataSettings) -> epath.Path:
    default = platformdirs.user_cache_path("diabolo") / "records"
    return epath.Path(location(settings.records or default))


def _pointer(settings: DataSettings, stream: Stream) -> epath.Path:
    """The file that names the stream's latest records, which is found without any data."""
    name = f"{settings.dataset}-{settings.scenario}-{settings.eval_split}-{stream}.latest"
    return _home(settings) / name


def _point_at(folder: epath.Path, pointer: epath.Path) -> None:
    # Finished records can be used from a folder that is read-only.
    with contextlib.suppress(OSError):
        if not pointer.exists() or pointer.read_text() != folder.name:
            pointer.write_text(folder.name)


def _read(source: Source, stream: Stream) -> Split:
    split = source.read()
    if stream == "evaluation":
        return split
    # An epoch shuffles within a window, which cannot undo labels that are sorted by content.
    order = np.random.default_rng(0).permutation(len(split.scenes))
    return replace(split, scenes=[split.scenes[index] for index in order])


def _build_once(
    name: str, split: Split, folder: epath.Path, edition: Edition, settings: DataSettings
) -> Records:
    """Waits for any other process that is building the same records."""
    from data_pipelines import builder  # TensorFlow takes seconds to import.

    try:
        folder.mkdir(parents=True, exist_ok=True)
        record_cache.note(folder, edition)
        hold = Hold(folder)
        with contextlib.nullcontext() if in_bucket(folder) else waiting_lock(f"{folder}.lock"):
            manifest = read_manifest(folder) or builder.write(split, folder, name)
        return Records(folder, manifest, settings, hold=hold)
    except OSError as error:
        raise UserError(
            f"Cannot write records in {folder.parent}: {error}. "
            "Set data.records to a folder that you can write to and that has room."
        ) from error
