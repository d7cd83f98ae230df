"""Label Studio's JSON export: each task's photo, and the annotation of it that counts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import Dropped
from data_pipelines.formats.files import located, read_json
from data_pipelines.formats.own.addresses import NO_FILE, find_photos, names_a_file
from data_pipelines.formats.own.entries import LabelLine, PhotoLabels, checked, has_controls
from data_pipelines.formats.own.label_studio import AnnotationResult, fill

UNANNOTATED = "tasks without a submitted annotation"
SEVERAL_ANNOTATIONS = "tasks with several annotations (the starred one is read, or else the latest)"


class _Annotation(msgspec.Struct, gc=False):
    result: list[AnnotationResult] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct, gc=False):
    id: int | str | None = None
    data: dict[str, Any] | None = None
    annotations: msgspec.Raw = msgspec.Raw(b"[]")


class _Data(msgspec.Struct, gc=False):
    split: str | None = None
    group: str | int | None = None


def read_tasks(file: Path, folder: Path, dropped: Dropped) -> Iterator[PhotoLabels]:
    """The tasks that someone has annotated. Their photos are looked for from `folder`."""
    tasks = read_json(
        file, list[_Task], "a Label Studio export in the format JSON", unique_keys=True
    )
    lines: list[tuple[str, LabelLine]] = []
    for position, task in enumerate(tasks, 1):
        place = f"task {position} of the file" if task.id is None else f"task {task.id}"
        with located(file, place):
            if line := _line(task, place, dropped):
                lines.append((place, line))
    if not lines and dropped[NO_FILE]:
        raise UserError(
            f"{file}, {dropped[NO_FILE][0]} names no photo's file, nor does any other task's "
            "address. Save the photos as files, and give each task its photo's path."
        )
    if tasks and not lines:
        raise UserError(
            f"{file}: no task has an annotation, and predictions are not labels. "
            "Correct and submit the tasks in Label Studio, then export them as JSON."
        )
    photos = find_photos([line.image for _, line in lines], [folder])
    for (place, line), photo in zip(lines, photos, strict=True):
        yield checked(PhotoLabels(file, place, photo, line, in_percent=True))


def _line(task: _Task, place: str, dropped: Dropped) -> LabelLine | None:
    if task.data is None:
        raise UserError('it has no "data". Export from Label Studio as JSON, not JSON-MIN.')
    try:
        data = msgspec.convert(task.data, _Data)
        every = msgspec.json.decode(task.annotations, type=list[_Annotation] | None, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{error}. Export it from Label Studio again, as JSON.") from None
    if not (submitted := [each for each in every or () if not each.was_cancelled]):
        dropped[UNANNOTATED].append(place)
        return None
    if len(submitted) > 1:
        dropped[SEVERAL_ANNOTATIONS].append(place)
    chosen = max(reversed(submitted), key=lambda each: (each.ground_truth, each.updated_at or ""))
    line = LabelLine(_image(task.data), [], split=data.split, group=data.group)
    if not names_a_file(line.image):
        dropped[NO_FILE].append(f"{place}: {line.image[:40]!r}")
        return None
    fill(line, chosen.result or [], place, dropped)
    return line


def _image(data: dict[str, Any]) -> str:
    """A project may call the photo's field anything."""
    texts = {key: value.strip() for key, value in data.items() if isinstance(value, str)}
    endings = tuple(Image.registered_extensions())
    named = [text for text in texts.values() if text.lower().endswith(endings)]
    named = named or [text for text in texts.values() if text.startswith("data:image/")]
    image = texts.get("image") or (named[0] if len(named) == 1 else "")
    if not image or (names_a_file(image) and has_controls(unquote(image))):
        raise UserError('its "data" must name one photo. Call that field "image".')
    return image
