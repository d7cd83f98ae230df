"""HICO-DET (Chao et al., 2018)."""

from pathlib import Path

from data_pipelines.datasets.hico.layouts import read_photos
from data_pipelines.merging import merged
from data_pipelines.scene import Scene


def training_scenes(labels: Path) -> list[Scene]:
    """The training labels in any layout, without photos, and with one box for each instance."""
    return [merged(photo.scene()) for photo in read_photos(labels, "train") if photo.pairs]
