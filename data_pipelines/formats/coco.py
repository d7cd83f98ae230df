"""COCO's instances files."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import MISSING_PHOTOS, Draft, Dropped, Instance
from data_pipelines.formats.files import read_json
from data_pipelines.taxonomy import Id, Taxonomy


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    id: Id
    area: float | None = None
    iscrowd: bool = False
    ignore: bool = False

    def corners(self) -> tuple[float, float, float, float]:
        x, y, width, height = self.bbox
        return x, y, x + width, y + height


class _Image(msgspec.Struct, gc=False):
    id: Id
    width: int
    height: int
    file_name: str = ""


class _Category(msgspec.Struct):
    id: Id
    name: str


class _InstancesFile(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class Index(msgspec.Struct):
    """What the ids in a results file refer to."""

    images: list[_Image] = []
    categories: list[_Category] = []


class Instances(NamedTuple):
    """An instances file: its classes, and its photos by id as a list of ids would spell it."""

    taxonomy: Taxonomy
    drafts: dict[str, Draft]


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
) -> Instances:
    """The boxes of every photo in an instances file, or of those whose id is in `only`.

    A box on no listed photo is an error, unless there are `strays` to name it in.
    """
    file = read_json(path, _InstancesFile, "a COCO instances file")
    names = {str(category.id): category.name.strip() for category in file.categories}
    drafts: dict[str, Draft] = {}
    for image in file.images:
        if str(image.id) in drafts:
            raise UserError(f"{path}: two photos have the id {image.id}. Give each its own.")
        drafts[str(image.id)] = Draft(image.id, image.width, image.height, path, image.file_name)
    for box in file.annotations:
        photo, name = str(box.image_id), names.get(str(box.category_id))
        if photo not in drafts and strays is not None:
            strays.append(f"{photo}: {box.id}")
            continue
        if photo not in drafts or name is None:
            key, id = ("images", photo) if name else ("categories", box.category_id)
            raise UserError(
                f'{path}, photo {photo}: box {box.id} names the id {id}, which "{key}" lacks. '
                "Add it there, or remove the box."
            )
        if only is None or photo in only:
            area = box.bbox[2] * box.bbox[3] if box.area is None else box.area
            instance = Instance(str(box.id), name, box.corners(), area, box.iscrowd, box.ignore)
            drafts[photo].instances.append(instance)
    if len({*names.values()}) != len(file.categories):
        raise UserError(f'{path}: "categories" repeats an id or a name. Give each its own.')
    taxonomy = Taxonomy("coco", tuple(names.values()), tuple(each.id for each in file.categories))
    return Instances(taxonomy, {id: drafts[id] for id in drafts if only is None or id in only})


def read_index(path: Path) -> Index:
    return read_json(path, Index, "a COCO instances file")
