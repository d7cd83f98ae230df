"""What a dataset provides. A subclass needs only `taxonomy` and `scenes`."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from data_pipelines import arrays
from data_pipelines.datasets.releases import Absent
from data_pipelines.datasets.source import Source, Split
from data_pipelines.errors import UserError
from data_pipelines.scene import Scene
from data_pipelines.settings import OWN_PATHS, DataSettings, Stream
from data_pipelines.taxonomy import Id, Taxonomy


class Published(NamedTuple):
    """One result from the paper's text (Orcesi et al., 2021). None is a figure it does not give."""

    detector: str
    training: str
    boxes: str
    agent: float | None
    role: float
    map: float | None


class Benchmark(NamedTuple):
    title: str
    test_photos: int
    results: tuple[Published, ...]


class Dataset:
    taxonomy: Taxonomy
    """Its classes, verbs and scoring rules."""
    benchmark: Benchmark | None = None
    detection_only = "coco"
    """The dataset that gives a batch its `data.batch_coco` images."""
    gerunds: Mapping[str, str] = MappingProxyType({})
    """Each verb as it follows "a person", for a text encoder. By default, its name."""
    role_words: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """By role, the words that come before its target, where they are not its verb's name."""
    has_verbs = True
    has_scenarios = False
    trains_on_val = False
    """Whether `trainval` takes the place of `train` when `test` is scored."""
    is_label_file = False
    """Whether `data.labels` says what it holds, so that its name fixes no photo, class or split."""
    is_synthetic = False

    def scenes(self, settings: DataSettings, split: str) -> Iterable[Scene]:
        """The labelled photos of `train`, `val` or `test`."""
        raise NotImplementedError

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        """Its records go stale when any label or photo that `scenes` gives has changed."""
        name = self.split(settings, stream)
        taxonomy = self.taxonomy_for(settings)
        read = cache(lambda: Split(taxonomy, [*self.scenes(settings, name)]).checked())
        return Source(f"{settings.dataset}-{name}", (), read, lambda: _digest(read()))

    def split(self, settings: DataSettings, stream: Stream) -> str:
        if stream == "evaluation":
            return settings.eval_split
        return "trainval" if self.trains_on_val and settings.eval_split != "val" else "train"

    def taxonomy_for(self, settings: DataSettings) -> Taxonomy:
        return self.taxonomy

    def resolve(self, settings: DataSettings, knows_its_photos: bool) -> DataSettings:
        """The settings as they are saved. Refuses those that it has no use for."""
        if keys := [key for key in OWN_PATHS if getattr(settings, key)]:
            raise UserError(
                f"data.{keys[0]} is for your own labels, but this config reads {settings.dataset}. "
                "Use --config=custom, or add --config.data.dataset=own "
                "--config.data.eval_split=auto."
            )
        if settings.eval_split not in ("test", "val"):
            raise UserError(f"data.eval_split must be test or val for {settings.dataset}.")
        return settings

    def absent(self, settings: DataSettings, stream: Stream, photos: bool = True) -> list[Absent]:
        """Without `photos`, leaves out the folders that hold only some of a split's photos."""
        return []

    def labels_alone(self, settings: DataSettings) -> Split | None:
        """The whole evaluation split, if its label files tell all without the photos."""
        return None

    def read_label_file(self, path: Path, scenario: str) -> Split | None:
        """Without photos, if the file is this dataset's and holds both boxes and verbs."""
        return None

    def photo_file(self, settings: DataSettings, scene_id: Id) -> Path | None:
        """The photo's file, if its id tells that and it is there."""
        return None

    def coco_id(self, scene_id: Id) -> int | None:
        """Of a photo that is also one of COCO's."""
        return None

    def coco_ids(self, settings: DataSettings) -> set[str]:
        """Of all its photos that are COCO's, which the detection-only images leave out."""
        return set()

    def absent_lists(self, root: Path) -> list[Absent]:
        """The lists without which a test photo could get among the detection-only images."""
        return []


def in_scenario(taxonomies: Mapping[str, Taxonomy], scenario: str) -> Taxonomy:
    if scenario not in taxonomies:
        name, known = taxonomies["original"].name, ", ".join(taxonomies)
        raise UserError(f"{name} has no scenario {scenario!r}. Use one of {known}.")
    return taxonomies[scenario]


def _digest(split: Split) -> str:
    labels = [replace(scene, image=None) for scene in split.scenes]
    digest = hashlib.sha256(arrays.encode((split.taxonomy, labels)))
    for scene in split.scenes:
        digest.update(
            scene.image if isinstance(scene.image, bytes) else ascii(scene.image).encode()
        )
        with suppress(OSError):  # A photo that is missing is reported when it is read.
            if found := scene.file and scene.file.stat():
                digest.update(b"%d %d" % (found.st_size, found.st_mtime_ns))
    return digest.hexdigest()
