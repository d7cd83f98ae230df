"""COCO's JSON as labelling tools export it, which holds boxes and no interactions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.coco import Category, refuse_repeated_ids, unlisted
from data_pipelines.formats.draft import Dropped
from data_pipelines.formats.files import located, read_json
from data_pipelines.formats.own import addresses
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


class _Export(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[Category]


def read_export(file: Path, folder: Path, dropped: Dropped) -> Iterator[PhotoLabels]:
    """A category without a box, such as the one that Roboflow puts above the rest, is no class."""
    export = read_json(file, _Export, _KIND, unique_keys=True)
    refuse_repeated_ids(file, images=export.images, categories=export.categories)
    names = {str(category.id): category.name for category in export.categories}
    lines = {str(image.id): _line(image) for image in export.images}
    for position, box in enumerate(export.annotations, 1):
        place = f"annotation {f'{position} of the file' if box.id is None else box.id}"
        photo, category = str(box.image_id), str(box.category_id)
        with located(file, place):
            if photo not in lines or category not in names:
                raise unlisted("it", photo, lines, category)
            if box.bbox:
                lines[photo].instances.append(_instance(box, box.bbox, names[category]))
            else:
                dropped[WITHOUT_BOX].append(place)
    dropped[ATTRIBUTES] += _unread_keys(file, export.annotations)
    usable = {}
    for id, line in lines.items():
        if addresses.names_a_file(line.image) and not has_controls(line.image):
            usable[f"image {id}"] = line
        else:
            dropped[addresses.NO_FILE].append(f"image {id}: {line.image[:40]!r}")
    images = [line.image for line in usable.values()]
    part = file.stem.removeprefix("instances_")
    photos = addresses.find_photos(images, addresses.usual_folders(folder, part))
    for (place, line), path in zip(usable.items(), photos, strict=True):
        if not line.instances:
            dropped[BACKGROUND].append(f"{path} ({place})")
        spelt = addresses.as_spelt_on_disk(path.parent, path.name)
        yield checked(PhotoLabels(file, place, spelt, line))


def _line(image: _Image) -> LabelLine:
    # Roboflow names each augmented copy of `a.jpg` as `a_jpg.rf.HASH.jpg`. They share a side.
    original = re.match(r"(.+)\.rf\.\w+\.\w+\s*$", image.file_name)
    line = LabelLine(image.file_name.strip(), [], group=original[1] if original else None)
    line.width, line.height = image.width or None, image.height or None
    return line


def _instance(annotation: _Annotation, bbox: list[float], label: str) -> BoxLabel:
    if len(bbox) != 4:
        raise UserError(f"its bbox has {len(bbox)} numbers. Give [x, y, width, height].")
    x, y, width, height = bbox
    # CVAT gives the box as it was before it was turned about its centre.
    rotation = _attributes(annotation).get("rotation")
    if isinstance(rotation, int | float) and quarter_turns(rotation, "the box") % 2:
        x, y, width, height = x + (width - height) / 2, y + (height - width) / 2, height, width
    crowd = bool(annotation.iscrowd or annotation.ignore)
    return BoxLabel(box_between(x, y, x + width, y + height), label, crowd)


def _attributes(annotation: _Annotation) -> dict[str, Any]:
    given = annotation.attributes or {}
    return given if isinstance(given, dict) else {"attributes": given}


def _unread_keys(file: Path, annotations: Iterable[_Annotation]) -> list[str]:
    """Verbs may be kept under any of them, so none is passed over without a word."""
    counts = Counter(key for each in annotations for key in _attributes(each) if key != "rotation")
    read = {*_Annotation.__struct_fields__, "area", "segmentation"}
    parts = read_json(file, dict[str, msgspec.Raw], _KIND)
    for fields in msgspec.json.decode(parts["annotations"], type=list[dict[str, msgspec.Raw]]):
        counts.update(fields.keys() - read)
    named = (f"{key!r} (annotations: {count:,})" for key, count in counts.items())
    return sorted([*named, *map(repr, parts.keys() - _FILE_KEYS)])
