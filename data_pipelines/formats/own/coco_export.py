"""COCO's JSON as labelling tools export it, which holds boxes and no interactions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import Dropped
from data_pipelines.formats.files import read_json
from data_pipelines.formats.own.addresses import (
    NO_FILE,
    as_spelt_on_disk,
    find_photos,
    names_a_file,
)
from data_pipelines.formats.own.entries import (
    BoxLabel,
    LabelLine,
    PhotoLabels,
    box_between,
    checked,
    has_controls,
    quarter_turns,
)
from data_pipelines.taxonomy import Id

ATTRIBUTES = "attributes and other keys that are left out"
WITHOUT_BOX = "annotations without a box"
BACKGROUND = "photos without a box (kept, as background)"

_KIND = "a COCO export of boxes"
_FILE_KEYS = {"images", "annotations", "categories", "info", "licenses", "type"}


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    width: Annotated[int, msgspec.Meta(ge=0)] | None = None
    height: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    id: Id | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    attributes: Any = None


class _Category(msgspec.Struct):
    id: Id
    name: str


class _Export(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class _Keys(msgspec.Struct):
    annotations: list[msgspec.Raw]


def read_export(file: Path, folder: Path, dropped: Dropped) -> Iterator[PhotoLabels]:
    """A category without a box, such as the one that Roboflow puts above the rest, is no class."""
    export = read_json(file, _Export, _KIND)
    for key in ("images", "categories"):
        for id, count in Counter(str(each.id) for each in getattr(export, key)).items():
            if count > 1:
                raise UserError(f'{file}: "{key}" repeats the id {id}. Give each its own.')
    names = {str(category.id): category.name for category in export.categories}
    lines = {str(image.id): _line(image) for image in export.images}
    for position, annotation in enumerate(export.annotations, 1):
        place = (
            f"annotation {f'{position} of the file' if annotation.id is None else annotation.id}"
        )
        try:
            if not _add_box(annotation, lines, names):
                dropped[WITHOUT_BOX].append(place)
        except UserError as error:
            raise UserError(f"{file}, {place}: {error}") from None
    dropped[ATTRIBUTES] += _unread_keys(file, export.annotations)
    usable = {}
    for id, line in lines.items():
        if names_a_file(line.image) and not has_controls(line.image):
            usable[f"image {id}"] = line
        else:
            dropped[NO_FILE].append(f"image {id}: {line.image[:40]!r}")
    photos = find_photos([line.image for line in usable.values()], _photo_folders(file, folder))
    for (place, line), photo in zip(usable.items(), photos, strict=True):
        if not line.instances:
            dropped[BACKGROUND].append(f"{photo} ({place})")
        yield checked(PhotoLabels(file, place, as_spelt_on_disk(photo.parent, photo.name), line))


def _line(image: _Image) -> LabelLine:
    # Roboflow names each augmented copy of `a.jpg` as `a_jpg.rf.HASH.jpg`. They share a side.
    original = re.match(r"(.+)\.rf\.\w+\.\w+\s*$", image.file_name)
    line = LabelLine(image.file_name.strip(), [], group=original[1] if original else None)
    line.width, line.height = image.width or None, image.height or None
    return line


def _add_box(
    annotation: _Annotation, lines: Mapping[str, LabelLine], names: Mapping[str, str]
) -> bool:
    """Adds it to its photo's line. False if it has no box."""
    photo, category = str(annotation.image_id), str(annotation.category_id)
    for key, id, known in (("images", photo, lines), ("categories", category, names)):
        if id not in known:
            raise UserError(
                f'it names the id {id}, which "{key}" lacks. Add it, or remove the box.'
            )
    if not annotation.bbox:
        return False
    if len(annotation.bbox) != 4:
        raise UserError(f"its bbox has {len(annotation.bbox)} numbers. Give [x, y, width, height].")
    x, y, width, height = annotation.bbox
    # CVAT gives the box as it was before it was turned about its centre.
    rotation = _attributes(annotation).get("rotation")
    if isinstance(rotation, int | float) and quarter_turns(rotation, "the box") % 2:
        x, y, width, height = x + (width - height) / 2, y + (height - width) / 2, height, width
    crowd = bool(annotation.iscrowd or annotation.ignore)
    box = box_between(x, y, x + width, y + height)
    lines[photo].instances.append(BoxLabel(box, names[category], crowd))
    return True


def _attributes(annotation: _Annotation) -> dict[str, Any]:
    given = annotation.attributes or {}
    return given if isinstance(given, dict) else {"attributes": given}


def _unread_keys(file: Path, annotations: Iterable[_Annotation]) -> list[str]:
    """Verbs may be kept under any of them, so none is passed over without a word."""
    counts = Counter(key for each in annotations for key in _attributes(each) if key != "rotation")
    read = {*_Annotation.__struct_fields__, "area", "segmentation"}
    for raw in read_json(file, _Keys, _KIND).annotations:
        counts.update(msgspec.json.decode(raw, type=dict[str, msgspec.Raw]).keys() - read)
    others = read_json(file, dict[str, msgspec.Raw], _KIND).keys() - _FILE_KEYS
    named = (f"{key!r} (annotations: {count:,})" for key, count in counts.items())
    return sorted([*named, *map(repr, others)])


def _photo_folders(file: Path, folder: Path) -> list[Path]:
    """CVAT and COCO keep the photos of `annotations/instances_PART.json` in a folder `PART`."""
    part = file.stem.removeprefix("instances_")
    inner = (f"images/{part}", part, "images")
    return [folder, *(root / name for root in (folder, folder.parent) for name in inner)]
