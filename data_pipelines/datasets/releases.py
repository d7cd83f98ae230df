"""Where each dataset's files lie under `data.root`, and what to tell a user who lacks them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import MissingDataError, UserError

_ADVICE = {
    "H2O": (
        "Get its labels from https://kalisteo.cea.fr/wp-content/uploads/2021/12/README_H2O.html, "
        "fetch its photos with the script that comes with them, and put both anywhere in {folder}."
    ),
    "COCO": (
        "Add --download to `diabolo prepare`, or unpack the photos and the train/val annotations "
        "from https://cocodataset.org/#download (2017 or 2014, about 20 GB) in {folder}."
    ),
    "V-COCO": (
        "Add --download to `diabolo prepare`, or clone https://github.com/s-gupta/v-coco as "
        "{folder}. Its lists also keep its photos out of the COCO photos that are trained on."
    ),
}


class Absent(NamedTuple):
    """A file or folder that is needed and is not there."""

    dataset: str
    folder: Path
    name: str
    """Relative to `folder`."""


def require(absent: Sequence[Absent]) -> None:
    """Raise one message for all that is absent: what to get, from where, and where to put it."""
    names = defaultdict(list)
    for dataset, folder, name in dict.fromkeys(absent):
        names[dataset, folder.absolute()].append(name)
    paragraphs = [
        f"{dataset} lacks {', '.join(lacking)}. {_ADVICE[dataset].format(folder=folder)}"
        for (dataset, folder), lacking in names.items()
    ]
    if paragraphs:
        cure = "If the data lies elsewhere, set --config.data.root."
        raise MissingDataError("\n\n".join(["Some data is missing.", *paragraphs, cure]))


@dataclass(frozen=True)
class CocoPart:
    """The training or the validation part of a COCO release."""

    folder: Path
    name: str

    @property
    def labels(self) -> Path:
        return self.folder / "annotations" / f"instances_{self.name}.json"

    @property
    def photos(self) -> Path:
        nested = self.folder / "images" / self.name
        return nested if _has_files(nested) else self.folder / self.name

    def absent(self, labels: bool = True) -> list[Absent]:
        there = {
            self.labels: not labels or self.labels.is_file(),
            self.photos: _has_files(self.photos),
        }
        names = [path.relative_to(self.folder).as_posix() for path in there if not there[path]]
        return [Absent("COCO", self.folder, name) for name in names]


class CocoRelease(NamedTuple):
    train: CocoPart
    val: CocoPart


def coco_release(root: Path) -> CocoRelease:
    """The 2017 release, unless more of the 2014 one is there."""
    return min(_coco_releases(root), key=lambda parts: sum(len(part.absent()) for part in parts))


def _coco_releases(root: Path) -> list[CocoRelease]:
    return [
        CocoRelease(CocoPart(root / "coco", f"train{year}"), CocoPart(root / "coco", f"val{year}"))
        for year in (2017, 2014)
    ]


@dataclass(frozen=True)
class VcocoSplit:
    """The two files of `train`, `val`, `trainval` or `test`."""

    root: Path
    name: str

    @property
    def ids(self) -> Path:
        return self.root / "v-coco/data/splits" / f"vcoco_{self.name}.ids"

    @property
    def verbs(self) -> Path:
        return self.root / "v-coco/data/vcoco" / f"vcoco_{self.name}.json"

    def absent(self, verbs: bool = True) -> list[Absent]:
        folder = self.root / "v-coco"
        paths = (self.ids, self.verbs) if verbs else (self.ids,)
        names = [path.relative_to(folder).as_posix() for path in paths if not path.is_file()]
        return [Absent("V-COCO", folder, name) for name in names]


class H2oSplit(NamedTuple):
    """The files of `trainval` or `test`."""

    ids: Path
    labels: Path | tuple[Path, Path]
    """The folder of per-photo files, or the instances and interactions in the V-COCO layout."""
    photos: tuple[Path, ...]
    coco_photos: tuple[Path, ...]

    def inputs(self) -> tuple[Path, ...]:
        labels = (self.labels,) if isinstance(self.labels, Path) else self.labels
        return self.ids, *labels, *self.photos, *self.coco_photos


class H2oRelease:
    """H2O's files and folders, found by name at any depth."""

    def __init__(self, root: Path) -> None:
        self.folder = root / "h2o"
        self._paths = _index(self.folder)
        parts = [part for release in _coco_releases(root) for part in release]
        self._coco_photos = tuple(part.photos for part in parts if _has_files(part.photos))

    def named(self, name: str) -> tuple[Path, ...]:
        return tuple(self._paths.get(name, ()))

    def absent(self, split: str, labels: bool = True) -> list[Absent]:
        there = {f"images_{split}.ids": bool(self.named(f"images_{split}.ids"))}
        if labels:
            there[f"{split}/<id>.json or {split}_vcoco/"] = any(self._label_forms(split))
        return [Absent("H2O", self.folder, name) for name in there if not there[name]]

    def split(self, split: str) -> H2oSplit:
        """Test labels come from the files that the official evaluator reads, if they are there."""
        per_photo, verb_lists = self._label_forms(split)
        labels: Path | tuple[Path, Path]
        if verb_lists and (split == "test" or not per_photo):
            interactions = _only(verb_lists)
            labels = interactions.with_name(f"instances_{split}.json"), interactions
        else:
            labels = _only(per_photo)
        ids = _only(self.named(f"images_{split}.ids"))
        return H2oSplit(ids, labels, self.named(f"{split}_images"), self._coco_photos)

    def _label_forms(self, split: str) -> tuple[Sequence[Path], Sequence[Path]]:
        per_photo = [folder for folder in self.named(split) if any(folder.glob("H[HO]*.json"))]
        return per_photo, self.named(f"interactions_{split}.json")


def _only(paths: Sequence[Path]) -> Path:
    for other in paths:
        if not other.samefile(paths[0]):
            raise UserError(f"Both {paths[0]} and {other} hold H2O's labels. Move one away.")
    return paths[0]


def _index(top: Path) -> dict[str, list[Path]]:
    """What lies under `top` by name, through links too, but for the files named after a photo."""
    paths, seen = defaultdict(list), set()
    for parent, folders, files in os.walk(top, followlinks=True):
        folder = Path(parent)
        if (visit := (folder.resolve(), folder.name)) in seen:
            folders.clear()
            continue
        seen.add(visit)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if files:
            paths[folder.name].append(folder)
        for name in files:
            if not name.startswith(("HH", "HO")):
                paths[name].append(folder / name)
    return paths


def _has_files(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    # Unlike `Path.iterdir`, this does not list all of COCO's 118,000 photos first.
    with os.scandir(folder) as entries:
        return any(entries)
