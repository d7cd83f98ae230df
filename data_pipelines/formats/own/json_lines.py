"""Our own format: a line of JSON for each photo."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.formats.files import json_lines, located, refuse_repeated_keys
from data_pipelines.formats.own.addresses import as_spelt_on_disk
from data_pipelines.formats.own.entries import (
    MAX_NAME,
    BoxLabel,
    LabelLine,
    PhotoLabels,
    VerbLabel,
    checked,
    has_controls,
)

_DECODER = msgspec.json.Decoder(LabelLine, strict=False)


def read_lines(file: Path, folder: Path, limit: int | None = None) -> Iterator[PhotoLabels]:
    """Each photo's path starts at `folder`. `limit` is on the characters of a line."""
    # Bytes that are not UTF-8 are carried along, to be refused with the number of their line.
    with file.open(encoding="utf-8", errors="surrogateescape") as lines:
        for number, text in json_lines(file, lines, limit):
            with located(file, f"line {number}"):
                line = _decode(text)
                photo = _photo(line, folder)
            yield checked(PhotoLabels(file, f"line {number}", photo, line))


def _decode(text: str) -> LabelLine:
    refuse_repeated_keys(text)
    try:
        return _DECODER.decode(text)
    except UnicodeError:
        raise UserError("it is not UTF-8. Save the file as UTF-8.") from None
    except msgspec.ValidationError as error:
        inner = BoxLabel if "`$.instances[" in str(error) else LabelLine
        part = VerbLabel if "`$.interactions[" in str(error) else inner
        raise UserError(_explain(error, part.__struct_fields__)) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(
            f"{error}. Each line must be one whole JSON object, with no comma after it."
        ) from None


def _explain(error: msgspec.ValidationError, keys: tuple[str, ...]) -> str:
    """msgspec's message, with the key that was probably meant."""
    unknown = re.match(r"Object contains unknown field `(.*?)`( - at .*)?$", str(error), re.DOTALL)
    if not unknown:
        return f"{error}. docs/labels.md describes the format."
    key = unknown[1][:MAX_NAME]
    close = difflib.get_close_matches(key.lower(), keys, 1, 0.7)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return (
        f"unknown key {key!r}{unknown[2] or ''}. {hint}The keys are {', '.join(keys)}. "
        "Notes of your own go under meta."
    )


def _photo(line: LabelLine, folder: Path) -> Path:
    name = line.image.strip().replace("\\", "/")
    if not name or has_controls(name):
        raise UserError(
            f"the image is {line.image!r}. Give the photo's path, with / between folders: "
            r"JSON takes a single backslash, as in \n or \t, for another character."
        )
    photo = as_spelt_on_disk(folder, name)
    if line.frame is not None and photo.suffix.lower() not in Image.registered_extensions():
        raise UserError(
            f"this is a frame of the video {name}, and training reads photos. "
            "Run `diabolo predict` with --frames=DIR, which saves each frame as a photo."
        )
    return photo
