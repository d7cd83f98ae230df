"""Which photo each entry of a file is about. None is told by a part of its name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from pathlib import Path, PurePosixPath

from data_pipelines.errors import UserError
from data_pipelines.formats.files import normalise

Photos = Mapping[str, str | None]
"""Each photo's path or id, and its file if that is at hand."""

CURE = (
    "An entry must have a photo's path or its whole name. For other ids, add a file_name to each, "
    "or name the dataset's COCO file with --box-photos (box_photos= in Python)."
)
COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]{12})")


def match(path: Path, names: Collection[str], photos: Photos) -> dict[str, list[str]]:
    """The photos that each name in the file at `path` means: one, under each of its paths."""
    places = {photo: os.path.realpath(file) for photo, file in photos.items() if file}
    ids = {_as_path(id).parts: [id] for id in photos if id not in places}
    by_place, by_tail = defaultdict(list), defaultdict(list)
    for photo in photos:
        by_place[places.get(photo)].append(photo)
        folders = {*_tails(_as_path(photo).parent), *_tails(_as_path(places.get(photo, "")).parent)}
        for folder, alias in product(folders, aliases(photo)):
            by_tail[*folder, alias].append(photo)
    # Photos may have moved as a whole. But among several folders, the folder is part of a name.
    has_folders = len({_as_path(name).parent for name in names}) > 1

    def by_name(name: PurePosixPath) -> Iterator[list[str] | None]:
        for tail in _tails(name):
            is_enough = len(tail) > 1 or tail == name.parts or not has_folders
            yield ids.get(tail) or (by_tail.get(tail) if is_enough else None)
        coco = COCO_NAME.fullmatch(name.stem)
        yield ids.get((str(int(coco[1])) if coco else name.stem,))

    def find(name: str) -> list[str]:
        # Lines from standard output have paths from where the command ran.
        written = name.strip().replace("\\", "/")
        paths = str(path.parent / written), written
        files = [os.path.realpath(each) for each in filter(os.path.isfile, paths)]
        if found := next((by_place[file] for file in files if file in by_place), None):
            return found
        if name in photos:
            return [name]
        found = [] if files and places else next(filter(None, by_name(_as_path(name))), [])
        if len({places.get(photo, photo) for photo in found}) > 1:
            raise UserError(f"{path}: {name} could mean {found[0]} or {found[1]}. Give its path.")
        return found

    return {name: find(name) for name in names}


def aliases(photo: str) -> set[str]:
    """Its name, with or without its ending. Ultralytics writes a name of digits as a number."""
    name = _as_path(photo)
    number = COCO_NAME.fullmatch(name.stem) or re.fullmatch("([0-9]+)", name.stem)
    return {name.name, name.stem, *([str(int(number[1]))] if number else [])}


def refuse_running_ids(path: Path, owners: Mapping[str, list[str]], photos: Photos) -> None:
    """Ids that count from 1 would each find the next of photos whose names count from 0."""
    stems = {photo: _as_path(photo).stem for photo, file in photos.items() if file}
    numbered = {
        photo: int(stem)
        for photo, stem in stems.items()
        if stem.isdecimal() and not COCO_NAME.fullmatch(stem)
    }
    unmatched = numbered.keys() - {photo for found in owners.values() for photo in found}
    may_count = not owners.keys().isdisjoint(map(str, range(len(numbered) + 1)))
    if may_count and unmatched and (not all(owners.values()) or 0 in map(numbered.get, unmatched)):
        raise UserError(
            f"{path}: its ids seem to count the photos, as none is {min(unmatched)}. {CURE}"
        )


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(normalise(name).replace("\\", "/"))


def _tails(path: PurePosixPath) -> list[tuple[str, ...]]:
    """Longest first."""
    return [path.parts[start:] for start in range(len(path.parts) + 1)]
