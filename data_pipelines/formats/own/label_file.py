"""A user's label file in any format, and the scenes of each side of it."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.datasets.source import Split
from data_pipelines.errors import MissingDataError, UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, UNREADABLE_PHOTOS, Dropped
from data_pipelines.formats.files import located, reading
from data_pipelines.formats.own import splits
from data_pipelines.formats.own.addresses import is_file
from data_pipelines.formats.own.entries import PhotoLabels, check_limit
from data_pipelines.formats.own.formats import FORMATS, read_entries
from data_pipelines.formats.own.taxonomy import infer_taxonomy, lookalikes
from data_pipelines.media import photos
from data_pipelines.scene import NONE, Scene, Upright
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy

MAX_INTERACTIONS = 10_000
"""In a photo. Predictions in the same format may have more."""
BOXES_ONLY = 'photos without "interactions" (kept, for their boxes alone)'
FAR_OUTSIDE = "photos with a box far outside them (kept; was it drawn at another size, or turned?)"
LOOKALIKES = "names that look alike (kept apart; is one misspelt?)"
MARGIN = 0.1
"""Of the photo's side: a box that leaves the photo by more is reported."""


class _Content(NamedTuple):
    entries: list[PhotoLabels]
    taxonomy: Taxonomy
    dropped: dict[str, list[str]]


class LabelFile:
    """It is read when first needed, and only once."""

    def __init__(self, settings: DataSettings) -> None:
        if not settings.labels:
            raise MissingDataError("Name your label file with --config.data.labels=FILE.")
        self.settings, self.path = settings, absolute(settings.labels)
        self.folder = absolute(settings.photos) if settings.photos else self.path.parent
        self.taxonomy_file = absolute(settings.taxonomy) if settings.taxonomy else None
        if not self.path.is_file():
            raise UserError(
                f"There is no file {self.path}. Set --config.data.labels to one file. {FORMATS}"
            )

    @property
    def entries(self) -> list[PhotoLabels]:
        return self._content.entries

    def state(self) -> str:
        """A digest of where the photos are, and of their sizes and dates."""
        digest = hashlib.sha256(bytes(self.folder))
        for photo in filter(is_file, (entry.photo for entry in self.entries)):
            found = photo.stat()
            digest.update(b"%s %d %d\n" % (bytes(photo), found.st_size, found.st_mtime_ns))
        return digest.hexdigest()

    def read(self, side: str) -> Split:
        """`side` is `train`, or `data.eval_split` for the photos to score."""
        entries, taxonomy, noted = self._content
        dropped: Dropped = defaultdict(list, {why: list(names) for why, names in noted.items()})
        present = []
        for entry in entries:
            if is_file(entry.photo):
                present.append(entry)
            else:
                dropped[MISSING_PHOTOS].append(entry.name)
        if not present:
            raise entries[0].fault(
                f"there is no photo {entries[0].photo}, nor any other that the file names. Paths "
                f"start at {self.folder}; --config.data.photos=DIR starts them elsewhere."
            )
        eval_split, rule = self.settings.eval_split, self.settings.split_rule
        scenes, groups = [], {}
        for entry in splits.choose(present, eval_split, rule, side, dropped):
            id = unicodedata.normalize("NFC", os.path.relpath(entry.photo, self.folder))
            try:
                scene = _scene(id, entry, taxonomy)
            except UserError as error:
                dropped[UNREADABLE_PHOTOS].append(str(error))
                continue
            scenes.append(scene)
            if entry.line.group:
                groups[id] = str(entry.line.group)
            if taxonomy.verbs and entry.line.interactions is None:
                dropped[BOXES_ONLY].append(entry.name)
            if (abs(scene.boxes / ((scene.width, scene.height) * 2) - 0.5) > 0.5 + MARGIN).any():
                dropped[FAR_OUTSIDE].append(entry.name)
        return Split(taxonomy, scenes, dict(dropped), groups)

    @cached_property
    def _content(self) -> _Content:
        files = filter(None, (self.path, self.taxonomy_file))
        content = _parse(self.path, self.folder, self.taxonomy_file, tuple(map(_digest, files)))
        if not all(is_file(entry.photo) for entry in content.entries):
            _parse.cache_clear()  # The photos are looked for again the next time.
        return content


@lru_cache(2)
def _parse(path: Path, folder: Path, taxonomy_file: Path | None, _digests: object) -> _Content:
    """A command asks for the same labels several times. `_digests` tells when they have changed."""
    dropped: Dropped = defaultdict(list)
    first: dict[str, PhotoLabels] = {}
    for entry in read_entries(path, folder, dropped, taxonomy_file):
        with located(path, entry.place):
            check_limit("interactions", len(entry.line.interactions or ()), MAX_INTERACTIONS)
        if (other := first.setdefault(os.path.normpath(entry.photo), entry)) is not entry:
            raise entry.fault(
                f"{entry.photo} is also the photo of {other.place}. "
                "Keep all of a photo's labels in one place."
            )
    entries = list(first.values())
    if not any(entry.line.instances for entry in entries):
        raise UserError(f"{path} holds no box with a class. docs/labels.md describes the formats.")
    taxonomy = infer_taxonomy(entries, taxonomy_file)
    dropped[LOOKALIKES] += lookalikes(taxonomy)
    return _Content(entries, taxonomy, {why: names for why, names in dropped.items() if names})


def _digest(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def absolute(path: str) -> Path:
    """A label file that is a link has its photos beside the link, so that is not followed."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _size(entry: PhotoLabels) -> photos.Size:
    """The size that the boxes were drawn at. The builder compares it with the photo's."""
    if entry.line.width and entry.line.height:
        return entry.line.width, entry.line.height
    with photos.naming_faults(entry.photo):
        return photos.upright_size(entry.photo)


def _scene(id: str, entry: PhotoLabels, taxonomy: Taxonomy) -> Scene:
    instances, interactions, size = entry.line.instances, entry.line.interactions, _size(entry)
    boxes = np.array([each.box for each in instances], np.float64).reshape(-1, 4)
    if entry.in_percent:
        # Rounding undoes the error of the division, so that a whole pixel comes back whole.
        boxes = (boxes * (size * 2) / 100).round(6)
    classes = [taxonomy.class_indices[each.label] for each in instances]
    rows = (
        (row.subject, taxonomy.verb_indices[row.verb], _index(row.target), _index(row.instrument))
        for row in interactions or ()
    )
    crowd = np.array([each.crowd for each in instances], bool)
    subjects = [each.labelled and each.label in taxonomy.subjects for each in instances]
    labelled = np.array(subjects, bool) & ~crowd & (interactions is not None)
    scene = Scene.of(id, Upright(entry.photo), size, boxes, classes, rows)
    return replace(scene, crowd=crowd, labelled=labelled)


def _index(position: int | None) -> int:
    return NONE if position is None else position
