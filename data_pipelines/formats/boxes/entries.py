"""One photo's boxes as a file gives them, and what is checked whatever the format."""

import math
import re
import statistics
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.instances import Box
from data_pipelines.formats.own.entries import MAX_INSTANCES
from data_pipelines.media.photos import Size


class GivenBox(msgspec.Struct, gc=False):
    """An `Instance` as a detector wrote it: its label may be a number, and its box fractions."""

    box: Box
    label: str | int
    score: float = 1.0
    meta: Any = None
    track: Annotated[int, msgspec.Meta(lt=2**53)] | None = None

    def __post_init__(self) -> None:
        if self.track is not None and self.track < 0:  # Trackers write -1 for none.
            self.track = None


class PhotoBoxes(NamedTuple):
    photo: str
    """A path, a name or an id."""
    where: str
    """The file and the place in it, for messages."""
    detections: list[GivenBox]
    frame: int | None = None
    size: Size | None = None
    """Of the photo that they were found on, where the file tells."""
    normalised: bool = False
    """Whether the boxes are fractions of the photo's sides, and not pixels."""


def to_detection(fields: Mapping[str, Any], where: str) -> GivenBox:
    """A score under a name of another detector's must not be taken for a missing one, and so 1."""
    given = {key: value for key, value in fields.items() if value is not None}
    if tracks := [key for key in ("track", "track_id", "tracker_id") if key in given]:
        given["track"] = given.pop(tracks[0])
    scores = [key for key in given if re.fullmatch("score|conf(idence)?", key, re.IGNORECASE)]
    if scores:
        given["score"] = given["score" if "score" in scores else scores[0]]
    for key in () if scores else sorted(given.keys() - GivenBox.__struct_fields__):
        is_fraction = isinstance(given[key], float) and 0 <= given[key] < 1
        if is_fraction or re.search("score|conf|prob", key, re.IGNORECASE):
            raise UserError(f'{where}: if {key!r} is a score, call it "score". Or put it in meta.')
    try:
        return msgspec.convert(given, GivenBox, strict=False)
    except msgspec.ValidationError as error:
        raise malformed(where, error) from None


def malformed(where: str, error: Exception) -> UserError:
    example = '{"box": [x1, y1, x2, y2], "label": NAME, "score": S}'
    return UserError(f"{where}: give each box as {example} ({error}).")


def check(entry: PhotoBoxes) -> None:
    where, detections = entry.where, entry.detections
    if len(detections) > MAX_INSTANCES:
        raise UserError(
            f"{where}: {len(detections):,} boxes are over the limit of {MAX_INSTANCES:,} in a "
            "photo. Raise the detector's threshold."
        )
    tracks = [each.track for each in detections if each.track is not None]
    if entry.frame is not None and len(set(tracks)) < len(tracks):
        raise UserError(
            f"{where}: two boxes have the track {statistics.mode(tracks)}. Give each instance a "
            "number of its own, whatever its class, or null."
        )
    for each in detections:
        x1, y1, x2, y2 = each.box
        if not 0 <= each.score <= 1:
            raise UserError(
                f"{where}: scores must be from 0 to 1, not percentages or logits such as "
                f"{each.score:g}."
            )
        if not (0 <= x2 - x1 < math.inf and 0 <= y2 - y1 < math.inf):
            raise UserError(
                f"{where}: a box ends before it begins, or is not finite. Give [x1, y1, x2, y2], "
                "or in COCO's format [x, y, width, height]."
            )
    # In COCO's format, a far corner is the sum of two numbers.
    if not entry.normalised and 0 < max((max(x.box) for x in detections), default=0) <= 2:
        raise UserError(f"{where}: no coordinate is over 2. Give pixels, not fractions.")
