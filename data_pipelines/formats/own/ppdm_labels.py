"""A user's labels in the PPDM layout, whose numbers `data.taxonomy` names."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.errors import UserError
from data_pipelines.formats import ppdm
from data_pipelines.formats.files import located
from data_pipelines.formats.own import addresses
from data_pipelines.formats.own.entries import (
    BoxLabel,
    LabelLine,
    PhotoLabels,
    VerbLabel,
    checked,
    has_controls,
)
from data_pipelines.formats.own.taxonomy import listed_names
from data_pipelines.taxonomy import Id

EXAMPLE = '{"classes": ["person", "cup"], "verbs": ["hold", "drink"]}'


def read_ppdm(file: Path, folder: Path, taxonomy_file: Path | None) -> Iterator[PhotoLabels]:
    photos = ppdm.read_photos(file, unique_keys=True)
    class_names, verb_names = listed_names(taxonomy_file)
    with located(file):
        boxes = {box.category_id for photo in photos for box in photo.annotations}
        pairs = {pair.category_id for photo in photos for pair in photo.hoi_annotation or ()}
        classes, verbs = _names("classes", boxes, class_names), _names("verbs", pairs, verb_names)
        images = [photo.file_name.strip() for photo in photos]
        for image in images:
            if not addresses.names_a_file(image) or has_controls(image):
                raise UserError(f"a file_name is {image[:40]!r}. Give the photo's path.")
    paths = addresses.find_photos(
        images, addresses.usual_folders(folder, file.stem.partition("_")[0])
    )
    for number, (photo, image, path) in enumerate(zip(photos, images, paths, strict=True), 1):
        line = LabelLine(
            image, [BoxLabel(x.bbox, classes[x.category_id]) for x in photo.annotations]
        )
        if photo.hoi_annotation is not None:
            line.interactions = [
                VerbLabel(pair.subject_id, verbs[pair.category_id], _target(pair))
                for pair in photo.hoi_annotation
            ]
        spelt = addresses.as_spelt_on_disk(path.parent, path.name)
        yield checked(PhotoLabels(file, f"photo {number}", spelt, line))


def _target(pair: ppdm.Pair) -> int | None:
    return None if pair.object_id in (-1, pair.subject_id) else pair.object_id


def _names(kind: str, ids: Collection[Id], listed: Sequence[str]) -> dict[Id, str]:
    """Numbers count from 1 unless one is 0, and COCO's own list goes by COCO's ids."""
    numbers = {id: int(id) for id in ids if str(id).strip().removeprefix("-").isdecimal()}
    names = dict(enumerate(listed, 0 if 0 in numbers.values() else 1))
    is_coco = [name.replace("_", " ") for name in listed] == [*COCO_CLASSES.values()]
    if is_coco and COCO_CLASSES.keys() >= {*numbers.values()}:
        names = dict(zip(COCO_CLASSES, listed, strict=True))
    if unnamed := {*numbers.values()} - names.keys():
        raise UserError(
            f"the PPDM layout numbers its {kind}, and nothing names number {min(unnamed)}. "
            f"List all {kind} in the order of their numbers, as in {EXAMPLE}, and name that file "
            "with --config.data.taxonomy=FILE."
        )
    return {id: names[numbers[id]] if id in numbers else str(id) for id in ids}
