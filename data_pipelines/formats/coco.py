"""COCO's instances files."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, Draft, Dropped, Instance
from data_pipelines.formats.files import read_json
from data_pipelines.formats.instances import Box
from data_pipelines.taxonomy import Id, Taxonomy


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id
    area: float | None = None
    iscrowd: bool = False
    ignore: bool = False


class _Image(msgspec.Struct, gc=False):
    id: Id
    width: int
    height: int
    file_name: str = ""


class Category(msgspec.Struct):
    id: Id
    name: str


class _Content(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[Category]


class Index(msgspec.Struct):
    """What the ids in a results file refer to."""

    images: list[_Image] = []
    categories: list[Category] = []


def with_photos(drafts: Iterable[Draft], folder: Path, dropped: Dropped) -> Iterator[Draft]:
    """The drafts whose photo is in `folder`."""
    for draft in drafts:
        draft.image = folder / draft.file_name
        if draft.image.is_file():
            yield draft
        else:
            dropped[MISSING_PHOTOS].append(draft.file_name or str(draft.id))


def read_instances(
    path: Path, only: Collection[str] | None = None, strays: list[str] | None = None
) -> tuple[Taxonomy, dict[str, Draft]]:
    """An instances file's classes, and by id as text its photos: all, or those in `only`.

    A box on no listed photo is an error, unless there are `strays` to name it in.
    """
    file = read_json(path, _Content, "a COCO instances file")
    refuse_repeated_ids(path, images=file.images, categories=file.categories)
    names = {str(category.id): category.name.strip() for category in file.categories}
    if len({*names.values()}) != len(names):
        raise UserError(f'{path}: "categories" repeats a name. Give each its own.')
    drafts = {str(x.id): Draft(x.id, x.width, x.height, path, x.file_name) for x in file.images}
    for box in file.annotations:
        photo, category = str(box.image_id), str(box.category_id)
        if photo not in drafts and strays is not None:
            strays.append(f"{photo}: {box.id}")
            continue
        if photo not in drafts or category not in names:
            raise unlisted(f"{path}, photo {photo}: box {box.id}", photo, drafts, category)
        if only is None or photo in only:
            x, y, width, height = box.bbox
            corners = x, y, x + width, y + height
            area = width * height if box.area is None else box.area
            instance = Instance(
                str(box.id), names[category], corners, area, box.iscrowd, box.ignore
            )
            drafts[photo].instances.append(instance)
    taxonomy = Taxonomy("coco", tuple(names.values()), tuple(each.id for each in file.categories))
    return taxonomy, {id: drafts[id] for id in drafts if only is None or id in only}


def read_index(path: Path) -> Index:
    return read_json(path, Index, "a COCO instances file")


def refuse_repeated_ids(path: Path, **lists: Sequence[Any]) -> None:
    for key, records in lists.items():
        for id, count in Counter(str(each.id) for each in records).items():
            if count > 1:
                raise UserError(f'{path}: "{key}" repeats the id {id}. Give each its own.')


def unlisted(box: str, photo: str, photos: Container[str], category: str) -> UserError:
    """For a box whose photo, or else whose category, the file does not list."""
    key, id = ("categories", category) if photo in photos else ("images", photo)
    return UserError(f'{box} names the id {id}, which "{key}" lacks. Add it, or remove the box.')
