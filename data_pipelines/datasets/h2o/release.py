"""Where H2O's label files and photos lie."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from data_pipelines.datasets.coco import coco_release, coco_releases
from data_pipelines.datasets.releases import Absent, Release, has_files
from data_pipelines.errors import UserError
from data_pipelines.formats.coco import read_index
from data_pipelines.formats.files import read_ids

RELEASE = Release(
    "H2O",
    "Get its labels from https://kalisteo.cea.fr/wp-content/uploads/2021/12/README_H2O.html, "
    "fetch its photos with the script that comes with them, and put both anywhere in {folder}.",
)
_PHOTO_SUFFIXES = ".jpg", ".jpeg", ".png"


def coco_id(id: str) -> int | None:
    """`HO` photos come from COCO."""
    return int(id[2:]) if re.fullmatch(r"HO\d+", id) else None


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

    def labelled(self, ids: Sequence[str]) -> set[str]:
        """The lists also name photos that have no labels, which nobody needs."""
        if isinstance(self.labels, Path):
            return {id for id in ids if (self.labels / f"{id}.json").is_file()}
        return {str(image.id) for image in read_index(self.labels[0]).images}.intersection(ids)

    def find_photos(self, ids: Iterable[str]) -> dict[str, Path]:
        paths = (path for folder in self.photos for path in sorted(folder.iterdir()))
        ours = {each.stem: each for each in paths if each.suffix.lower() in _PHOTO_SUFFIXES}
        return {id: path for id in ids if (path := ours.get(id) or self._coco_photo(id))}

    def _coco_photo(self, id: str) -> Path | None:
        if (number := coco_id(id)) is None:
            return None
        candidates = (
            folder / f"{prefix}{number:012}.jpg"
            for folder in self.coco_photos
            for prefix in ("", f"COCO_{folder.name}_")
        )
        return next(filter(Path.is_file, candidates), None)


class H2oRelease:
    """H2O's files and folders, found by name at any depth."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / "h2o"
        self._paths = _index(self.folder)
        parts = [part for release in coco_releases(root) for part in release]
        self._coco_photos = tuple(part.photos for part in parts if has_files(part.photos))

    def named(self, name: str) -> tuple[Path, ...]:
        return tuple(self._paths.get(name, ()))

    def absent(self, split: str, labels: bool = True) -> list[Absent]:
        there = {f"images_{split}.ids": bool(self.named(f"images_{split}.ids"))}
        if labels:
            there[f"{split}/<id>.json or {split}_vcoco/"] = any(self._label_forms(split))
        return [Absent(RELEASE, self.folder, name) for name in there if not there[name]]

    def absent_photos(self, split: str) -> list[Absent]:
        """The folders that would hold the photos which a split lacks."""
        of_coco = [file for part in coco_release(self.root) for file in part.absent(labels=False)]
        name = f"{split}_images"
        ours = [] if self.named(name) else [Absent(RELEASE, self.folder, f"{name}/")]
        if not ours and not of_coco:
            return []
        if self.absent(split):
            return ours + of_coco if ours else []
        files = self.split(split)
        ids = files.labelled(read_ids(files.ids))
        in_coco = {coco_id(id) is not None for id in ids - files.find_photos(ids).keys()}
        return (ours if False in in_coco else []) + (of_coco if True in in_coco else [])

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
