"""The datasets that a config can name, and which files each stream reads."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from data_pipelines.datasets.base import Dataset
from data_pipelines.datasets.releases import Absent, require
from data_pipelines.datasets.source import Source
from data_pipelines.errors import UserError
from data_pipelines.registry import Registry
from data_pipelines.settings import DataSettings, Stream, batch_sizes


class _Datasets(Registry[Any]):
    """Takes subclasses of `Dataset`, and gives instances."""

    def register(self, name: str) -> Callable[[Any], Any]:
        # The names of its records start with it, up to a hyphen.
        if not re.fullmatch(r"\w+", name):
            raise UserError(f"Name the dataset {name!r} with letters, digits and _ alone.")
        return super().register(name)

    def __getitem__(self, name: str) -> Dataset:
        return super().__getitem__(name)()

    def __iter__(self) -> Iterator[Dataset]:
        return (self[name] for name in (*self.built_in, *self._added))

    def get(self, name: str) -> Dataset:
        """A model may name a dataset whose code is not imported. The defaults stand in for it."""
        return self[name] if name in self.built_in or name in self._added else Dataset()


DATASETS = _Datasets(
    "data.dataset",
    {
        "vcoco": "data_pipelines.datasets.vcoco:Vcoco",
        "h2o": "data_pipelines.datasets.h2o:H2o",
        "hico": "data_pipelines.datasets.hico:Hico",
        "coco": "data_pipelines.datasets.coco:Coco",
        "drawn": "data_pipelines.datasets.drawn:Drawn",
        "own": "data_pipelines.datasets.own:OwnLabels",
    },
)


def find(settings: DataSettings, stream: Stream) -> Source:
    """Find a stream's files, without reading them."""
    dataset = _supplier(settings, stream)
    if absent := dataset.absent(settings, stream, photos=not settings.allow_missing):
        # Whoever trains needs the other streams as well, and should hear of it all at once.
        require(absent if stream == "evaluation" else absent + absent_files(settings))
    return dataset.source(settings, stream)


def absent_files(settings: DataSettings) -> list[Absent]:
    """All that is not there of what training and then evaluating would read."""
    streams: list[Stream] = [*batch_sizes(settings), "evaluation"]
    return [file for each in streams for file in _supplier(settings, each).absent(settings, each)]


def of_source(name: str) -> Dataset:
    """The dataset of a `Source`, or of its records, by their name."""
    return DATASETS.get(name.partition("-")[0])


def _supplier(settings: DataSettings, stream: Stream) -> Dataset:
    dataset = DATASETS[settings.dataset]
    return DATASETS[dataset.detection_only] if stream == "plain" else dataset
