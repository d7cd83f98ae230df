"""HICO-DET (Chao et al., 2018), from its labels in any of three layouts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from data_pipelines.datasets.base import Dataset, in_scenario
from data_pipelines.datasets.hico import layouts, release
from data_pipelines.datasets.hico.layouts import Photo, read_photos
from data_pipelines.datasets.hico.taxonomy import GERUNDS, HICO, SCENARIOS
from data_pipelines.datasets.releases import Absent, require
from data_pipelines.datasets.source import Source, Split, is_in_split
from data_pipelines.errors import UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, UNREADABLE_PHOTOS, Dropped
from data_pipelines.formats.files import read_bytes
from data_pipelines.media import photos as media
from data_pipelines.merging import merged
from data_pipelines.scene import Scene
from data_pipelines.settings import DataSettings, Stream
from data_pipelines.taxonomy import Taxonomy

ANY_SIZE = 640, 640
"""For a photo whose size is not known. No side of any is longer."""


class Hico(Dataset):
    taxonomy = HICO
    gerunds = GERUNDS
    has_scenarios = trains_on_val = True

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        split = self.split(settings, stream)
        files = release.find(settings.root_folder, split)
        read = partial(_read_split, files, self.taxonomy_for(settings), split)
        return Source(f"hico-{settings.scenario}-{split}", tuple(filter(None, files)), read)

    def taxonomy_for(self, settings: DataSettings) -> Taxonomy:
        return in_scenario(SCENARIOS, settings.scenario)

    def absent(self, settings: DataSettings, stream: Stream, photos: bool = True) -> list[Absent]:
        return release.absent(settings.root_folder, self.split(settings, stream))

    def labels_alone(self, settings: DataSettings) -> Split:
        root, split = settings.root_folder, settings.eval_split
        require(release.absent(root, split, photos=False))
        files = release.find(root, split)._replace(photos=None)
        return _read_split(files, self.taxonomy_for(settings), split)

    def read_label_file(self, path: Path, scenario: str) -> Split | None:
        if not layouts.holds_labels(path):
            return None
        files = release.Files(path, release.tags_beside(path), None)
        return _read_split(files, in_scenario(SCENARIOS, scenario), "test")


def training_scenes(labels: Path) -> list[Scene]:
    """The training labels in any layout, without photos, and with one box for each instance."""
    return [merged(photo.scene()) for photo in read_photos(labels, "train") if photo.pairs]


def _read_split(files: release.Files, taxonomy: Taxonomy, split: str) -> Split:
    assert files.labels
    listed = read_photos(files.labels, release.part_of(split))
    photos = [photo for photo in listed if is_in_split(photo.name, split)]
    if split in ("train", "trainval"):
        taught = taxonomy.taught_pairs
        kept = (x._replace(pairs=[pair for pair in x.pairs if pair.name in taught]) for x in photos)
        photos = [photo for photo in kept if photo.pairs]
    elif {photo.name for photo in photos} == {*release.TEST_PHOTOS} - release.UNLABELLED:
        photos = sorted([*photos, *(Photo(name, None, []) for name in release.UNLABELLED)])
    dropped: Dropped = defaultdict(list)
    if files.photos:
        scenes = list(_with_photos(photos, files.photos, dropped))
    else:
        scenes = [photo._replace(size=photo.size or ANY_SIZE).scene() for photo in photos]
    tags = layouts.read_tags(files.tags) if files.tags else {}
    if all(scene.id in tags for scene in scenes):
        scenes = [replace(scene, tags=tags[scene.id]) for scene in scenes]
    return Split(taxonomy, scenes, dict(dropped))


def _with_photos(photos: Iterable[Photo], folder: Path, dropped: Dropped) -> Iterator[Scene]:
    for photo in photos:
        if not (file := folder / photo.name).is_file():
            dropped[MISSING_PHOTOS].append(photo.name)
            continue
        try:
            with media.naming_faults(file):
                size = photo.size or media.stored_size(read_bytes(file))
        except UserError as error:
            dropped[UNREADABLE_PHOTOS].append(str(error))
            continue
        yield replace(photo._replace(size=size).scene(), image=file)
