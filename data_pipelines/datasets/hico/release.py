"""Where HICO-DET's files lie, and which photos its test set has."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from data_pipelines.datasets.hico import facts
from data_pipelines.datasets.releases import Absent, Release

RELEASE = Release(
    "HICO-DET",
    "Fetch hico_20160224_det.tar.gz by hand from its authors' page, "
    "https://umich-ywchao-hico.github.io, and unpack it in {folder}. The labels of PPDM and QPIC, "
    "or of fredzzhang/hicodet, can stand in for anno_bbox.mat (docs/data.md).",
)
TAGS = "anno.mat"
LABELS = {
    "train": ("instances_train2015.json", "anno_bbox.mat", "trainval_hico.json"),
    "test": ("instances_test2015.json", "anno_bbox.mat", "test_hico.json"),
}
"""The first that is there is read."""

_NAME = "HICO_test2015_{:08}.jpg".format
TEST_PHOTOS = [
    _NAME(number)
    for number in sorted({*range(1, facts.LAST_TEST_PHOTO + 1)} - {*facts.UNUSED_TEST_NUMBERS})
]
UNLABELLED = frozenset(map(_NAME, facts.UNLABELLED_TEST_PHOTOS))


class Files(NamedTuple):
    labels: Path | None
    tags: Path | None
    photos: Path | None


def part_of(split: str) -> str:
    """The release has no `val`, which is cut from its training part."""
    return "test" if split == "test" else "train"


def find(root: Path, split: str) -> Files:
    """In the root and its folders, and two levels down in those whose names start with `hico`."""
    own = sorted(root.glob("[Hh][Ii][Cc][Oo]*/"))
    folders = [
        each for top in own for levels in ("*/", "*/*/") for each in sorted(top.glob(levels))
    ]
    folders = [*own, *folders, root, *sorted(root.glob("*/"))]
    part = part_of(split)
    tags = _first(folders, TAGS) if part == "test" else None
    return Files(_first(folders, *LABELS[part]), tags, _first(folders, f"{part}2015"))


def tags_beside(labels: Path) -> Path | None:
    """PPDM's labels lie in a folder of the official release, and fredzzhang's above it."""
    folder = labels.absolute().parent
    return _first([folder, folder.parent, folder / "hico_20160224_det"], TAGS)


def absent(root: Path, split: str, photos: bool = True) -> list[Absent]:
    files = find(root, split)
    there = {
        "anno_bbox.mat": files.labels,
        f"images/{part_of(split)}2015": files.photos or not photos,
    }
    return [Absent(RELEASE, root / "hico", name) for name in there if not there[name]]


def _first(folders: Iterable[Path], *names: str) -> Path | None:
    paths = (folder / name for name in names for folder in folders)
    return next(filter(Path.exists, paths), None)
