"""The one reader of another detector's boxes, for prediction, evaluation and the API."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from msgspec.structs import replace

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes import matching
from data_pipelines.formats.boxes.classes import name_labels
from data_pipelines.formats.boxes.entries import PhotoBoxes, check
from data_pipelines.formats.boxes.formats import read_entries
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.formats.coco import read_index
from data_pipelines.formats.instances import Instance
from data_pipelines.media.photos import Size
from data_pipelines.taxonomy import Id, Taxonomy

Say = Callable[[str], object]
"""Hears of whatever is left out."""

NO_BOXES = PhotoBoxes("", "", [])
"""For a photo without an entry, on which the detector found nothing."""


class BoxFile(NamedTuple):
    entries: dict[tuple[str, int | None], PhotoBoxes]
    """By photo and frame. Every label is a class of the model."""
    strays: list[str]
    """What the file calls the photos that were not asked for."""

    def free_tracks(self) -> dict[str | None, int]:
        """For each video, a number above all of its tracks."""
        free: dict[str | None, int] = {}
        for (video, _), entry in self.entries.items():
            taken = (each.track or 0 for each in entry.detections)
            free[video] = max(free.get(video, 1), 1 + max(taken, default=0))
        return free


class BoxArrays(NamedTuple):
    """What a detector found in one photo."""

    boxes: Float[np.ndarray, "detections 4"]
    classes: Int[np.ndarray, " detections"]
    scores: Float[np.ndarray, " detections"]


def read_boxes(
    source: BoxSource,
    taxonomy: Taxonomy,
    photos: matching.Photos,
    say: Say,
    videos: Container[str] = (),
) -> BoxFile:
    """The boxes of those photos, in the file's order. Some of them may be `videos`."""
    path = Path(source.path).expanduser()
    index = read_index(Path(source.photos).expanduser()) if source.photos else None
    entries = read_entries(path, index, set().union(*map(matching.aliases, photos)))
    for entry in entries:
        check(entry)
    owners = matching.match(path, dict.fromkeys(entry.photo for entry in entries), photos)
    strays = [name for name, found in owners.items() if not found]
    if photos and strays and len(strays) == len(owners):
        raise UserError(
            f"{path} has boxes for none of the photos: it names {strays[0]}, and they are such as "
            f"{next(iter(photos))}. {matching.CURE}"
        )
    if not (is_yolo := any(entry.normalised for entry in entries)):
        matching.refuse_running_ids(path, owners, photos)
    labels = {each.label for entry in entries for each in entry.detections}
    names = name_labels(path, labels, taxonomy, source.classes, index, is_yolo)
    if names and {*names.values()}.isdisjoint(taxonomy.classes):
        raise UserError(
            f"{path}: the model has no class {min(names.values())!r}, nor any other of the file. "
            f"Its classes are {', '.join(taxonomy.classes)}."
        )
    wanted = [entry for entry in entries if owners[entry.photo]]
    found: dict[tuple[str, int | None], PhotoBoxes] = {}
    for entry in in_classes(wanted, names, taxonomy, lambda text: say(f"{path}: {text}")):
        for photo in owners[entry.photo]:
            if photo in videos and entry.frame is None:
                raise UserError(f'{entry.where}: a video needs JSON Lines with a "frame" in each.')
            # The line of a frame that was saved as a photo still has its number.
            frame = entry.frame if photo in videos else None
            if (other := found.setdefault((photo, frame), entry)) is not entry:
                raise UserError(
                    f"{entry.where}: {photo} already has boxes, from {other.where}. "
                    "Join the two, or give paths that tell them apart."
                )
    if strays:
        say(f"{path}: passed over {len(strays):,} of its photos, such as {strays[0]}.")
    return BoxFile(found, strays)


def in_classes(
    entries: Iterable[PhotoBoxes], names: dict[Id, str], taxonomy: Taxonomy, say: Say
) -> list[PhotoBoxes]:
    """With their labels named, and without the boxes of classes that the model lacks."""
    known, lacking, kept = set(taxonomy.classes), Counter[str](), []
    for entry in entries:
        named = [replace(each, label=names[each.label]) for each in entry.detections]
        lacking.update(str(each.label) for each in named if each.label not in known)
        kept.append(entry._replace(detections=[each for each in named if each.label in known]))
    if lacking:
        counts = ", ".join(f"{name!r} ({count:,})" for name, count in lacking.most_common(10))
        say(
            f"left out {lacking.total():,} of the boxes, of classes that the model lacks: {counts}."
        )
    return kept


def in_pixels(entry: PhotoBoxes, photo: object, size: Size) -> list[Instance]:
    """`size` is that of the upright photo."""
    if entry.size and entry.size != size:
        raise UserError(
            f"{photo} is {size[0]} x {size[1]} when upright, but its boxes are for {entry.size[0]} "
            f"x {entry.size[1]}. Detect them on the upright, full-size photo."
        )
    boxes = [each.box for each in entry.detections]
    if entry.normalised:
        boxes = [tuple(np.multiply(box, size * 2).round(2).tolist()) for box in boxes]
    pairs = zip(boxes, entry.detections, strict=True)
    return [Instance(box, str(x.label), x.score, x.meta, x.track) for box, x in pairs]


def as_arrays(detections: Sequence[Instance], taxonomy: Taxonomy) -> BoxArrays:
    return BoxArrays(
        np.array([each.box for each in detections], float).reshape(-1, 4),
        np.array([taxonomy.class_indices[each.label] for each in detections], np.int32),
        np.array([each.score for each in detections], float),
    )


def report_bare(path: str, photos: Sequence[str], boxes: BoxFile, say: Say) -> None:
    covered = {photo for photo, _ in boxes.entries}
    if bare := [photo for photo in photos if photo not in covered]:
        say(f"{path} has no boxes for {len(bare):,} of {len(photos):,} inputs, such as {bare[0]}.")
