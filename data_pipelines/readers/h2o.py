"""H2O, from its per-photo files or from its files in the V-COCO layout."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from data_pipelines.readers import coco
from data_pipelines.readers.draft import (
    MISSING_PHOTOS,
    UNLABELLED_PHOTOS,
    Draft,
    Dropped,
    resolve,
)
from data_pipelines.readers.files import read_ids, read_json
from data_pipelines.readers.h2o_entities import read_entities
from data_pipelines.readers.releases import H2oSplit
from data_pipelines.readers.taxonomies import OTHER
from data_pipelines.readers.verb_lists import add_actions, read_verb_lists
from data_pipelines.source import Split
from data_pipelines.taxonomy import Taxonomy

STRAY_VERB = "aim/shoot"
STRAY_ACTIONS = f"uses of {STRAY_VERB}, which is not one of H2O's verbs"

_ALIASES = {
    "sofa": "couch",
    "tvmonitor": "tv",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
}


class _Origin(msgspec.Struct):
    coco_id: int | str | None = msgspec.field(name="MS-COCO Id", default=None)


class _Metadata(msgspec.Struct):
    images: list[_Origin]


def read_split(files: H2oSplit, taxonomy: Taxonomy, part: str) -> Split:
    """All of `trainval` or `test`; or `val`, a stable tenth of `trainval`; or `train`, the rest."""
    ids = read_ids(files.ids)
    if part in ("train", "val"):
        ids = [id for id in ids if _is_held_out(id) == (part == "val")]
    dropped: Dropped = defaultdict(list)
    photos = _find_photos(ids, files.photos, files.coco_photos)
    if missing := [id for id in ids if id not in photos]:
        dropped[MISSING_PHOTOS] = missing
    if isinstance(files.labels, Path):
        drafts = _per_photo_drafts(files.labels, photos, dropped)
    else:
        drafts = _verb_list_drafts(*files.labels, photos, taxonomy, dropped)
    return to_split(drafts, taxonomy, dropped)


def to_split(drafts: Iterable[Draft], taxonomy: Taxonomy, dropped: Dropped) -> Split:
    """Give H2O's objects COCO's names. The rest are `other`, or dropped if that is no class."""
    drafts = list(drafts)
    for draft in drafts:
        for instance in draft.instances:
            instance.category = _ALIASES.get(instance.category, instance.category)
            if instance.category not in taxonomy.classes and OTHER in taxonomy.classes:
                instance.category = OTHER
        for stray in [action for action in draft.actions if action.verb == STRAY_VERB]:
            dropped[STRAY_ACTIONS].append(str(draft.id))
            draft.actions.remove(stray)
    return resolve(drafts, taxonomy, dropped)


def read_coco_ids(lists: Sequence[Path], metadata: Sequence[Path]) -> set[str]:
    """The COCO id of every H2O photo that has one."""
    ids = {_coco_id(id) for path in lists for id in read_ids(path)}
    for path in metadata:
        for image in read_json(path, _Metadata, "H2O's list of photos").images:
            ids.update(map(int, re.findall(r"\d+", str(image.coco_id))))
    return {str(id) for id in ids - {None}}


def _coco_id(id: str) -> int | None:
    return int(id[2:]) if re.fullmatch(r"HO\d+", id) else None


def _is_held_out(id: str) -> bool:
    """Depends on the id alone, so that no photo changes sides when others come or go."""
    return int.from_bytes(hashlib.sha256(id.encode()).digest()) % 10 == 0


def _find_photos(
    ids: Sequence[str], folders: Sequence[Path], coco_folders: Sequence[Path]
) -> dict[str, Path]:
    files = (path for folder in folders for path in sorted(folder.iterdir()))
    own = {path.stem: path for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png")}
    found = {id: own.get(id) or _coco_photo(id, coco_folders) for id in ids}
    return {id: path for id, path in found.items() if path}


def _coco_photo(id: str, folders: Sequence[Path]) -> Path | None:
    if (number := _coco_id(id)) is None:
        return None
    candidates = (
        folder / f"{prefix}{number:012}.jpg"
        for folder in folders
        for prefix in ("", f"COCO_{folder.name}_")
    )
    return next(filter(Path.is_file, candidates), None)


def _per_photo_drafts(
    folder: Path, photos: Mapping[str, Path], dropped: Dropped
) -> Iterator[Draft]:
    for id, photo in photos.items():
        if not (path := folder / f"{id}.json").is_file():
            dropped[UNLABELLED_PHOTOS].append(id)
        elif draft := read_entities(path, photo, dropped):
            yield draft


def _verb_list_drafts(
    instances: Path,
    interactions: Path,
    photos: Mapping[str, Path],
    taxonomy: Taxonomy,
    dropped: Dropped,
) -> Iterator[Draft]:
    drafts = coco.read_instances(instances, only=photos).drafts
    add_actions(drafts, read_verb_lists(interactions), taxonomy, interactions)
    for id, photo in photos.items():
        if id in drafts:
            drafts[id].image = photo
            yield drafts[id]
        else:
            dropped[UNLABELLED_PHOTOS].append(id)
