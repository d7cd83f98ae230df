"""H2O, from its per-photo files or from its files in the V-COCO layout."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from data_pipelines.datasets.releases import Absent, H2oRelease, H2oSplit, coco_release
from data_pipelines.datasets.source import Split
from data_pipelines.datasets.taxonomies import OTHER
from data_pipelines.formats import coco
from data_pipelines.formats.draft import MISSING_PHOTOS, UNLABELLED_PHOTOS, Draft, Dropped, resolve
from data_pipelines.formats.files import read_ids, read_json
from data_pipelines.formats.h2o_entities import read_entities
from data_pipelines.formats.h2o_faults import FOREIGN_ENTITIES, make_ids_unique, unlabel_dangling
from data_pipelines.formats.verb_lists import add_actions, read_verb_lists
from data_pipelines.taxonomy import Id, Taxonomy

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


class _Image(msgspec.Struct):
    id: Id


class _Images(msgspec.Struct):
    images: list[_Image]


def read_split(files: H2oSplit, taxonomy: Taxonomy, part: str) -> Split:
    """All of `trainval` or `test`; or `val`, a stable tenth of `trainval`; or `train`, the rest."""
    ids = read_ids(files.ids)
    if part in ("train", "val"):
        ids = [id for id in ids if _is_held_out(id) == (part == "val")]
    dropped: Dropped = defaultdict(list)
    labelled, photos = _labelled(ids, files), {}
    found = _find_photos(ids, files)
    for id in ids:
        if id in labelled and id in found:
            photos[id] = found[id]
        else:
            dropped[MISSING_PHOTOS if id in labelled else UNLABELLED_PHOTOS].append(id)
    if isinstance(files.labels, Path):
        folder = files.labels
        read = (read_entities(folder / f"{id}.json", photos[id], dropped) for id in photos)
        drafts: Iterable[Draft] = filter(None, read)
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
        make_ids_unique(draft, dropped)
        unlabel_dangling(draft, dropped)
    return resolve(drafts, taxonomy, dropped)


def absent_photos(root: Path, split: str) -> list[Absent]:
    """The folders that would hold the photos which a split lacks. `HO` photos come from COCO."""
    release = H2oRelease(root)
    from_coco = [file for part in coco_release(root) for file in part.absent(labels=False)]
    own = (
        []
        if release.named(f"{split}_images")
        else [Absent("H2O", release.folder, f"{split}_images/")]
    )
    if not own and not from_coco:
        return []
    if release.absent(split):
        return own + from_coco if own else []
    files = release.split(split)
    ids = _labelled(read_ids(files.ids), files)
    in_coco = {_coco_id(id) is not None for id in ids - _find_photos(ids, files).keys()}
    return (own if False in in_coco else []) + (from_coco if True in in_coco else [])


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


def _labelled(ids: Sequence[str], files: H2oSplit) -> set[str]:
    """The lists also name photos that have no labels, which nobody needs."""
    if isinstance(files.labels, Path):
        return {id for id in ids if (files.labels / f"{id}.json").is_file()}
    images = read_json(files.labels[0], _Images, "a COCO instances file").images
    return {str(image.id) for image in images}.intersection(ids)


def _find_photos(ids: Iterable[str], files: H2oSplit) -> dict[str, Path]:
    paths = (path for folder in files.photos for path in sorted(folder.iterdir()))
    own = {path.stem: path for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".png")}
    found = {id: own.get(id) or _coco_photo(id, files.coco_photos) for id in ids}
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


def _verb_list_drafts(
    instances: Path,
    interactions: Path,
    photos: Mapping[str, Path],
    taxonomy: Taxonomy,
    dropped: Dropped,
) -> Iterator[Draft]:
    drafts = coco.read_instances(instances, photos, dropped[FOREIGN_ENTITIES]).drafts
    add_actions(drafts, read_verb_lists(interactions), taxonomy, interactions)
    for id, photo in photos.items():
        drafts[id].image = photo
        yield drafts[id]
