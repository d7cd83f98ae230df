"""Our own format: a line of JSON for each photo."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.formats.files import refuse_repeated_keys
from data_pipelines.formats.own.addresses import as_spelt_on_disk
from data_pipelines.formats.own.entries import (
    BoxLabel,
    LabelLine,
    PhotoLabels,
    VerbLabel,
    checked,
    explain,
    has_controls,
)

MAX_LINE = 1_000_000
"""Characters."""

_DECODER = msgspec.json.Decoder(LabelLine, strict=False)


def read_lines(file: Path, folder: Path) -> Iterator[PhotoLabels]:
    """Each photo's path starts at `folder`."""
    # Bytes that are not UTF-8 are carried along, to be refused with the number of their line.
    with file.open(encoding="utf-8", errors="surrogateescape") as lines:
        for number, text in enumerate(iter(partial(lines.readline, MAX_LINE + 1), ""), 1):
            try:
                if (line := _decode(text)) is None:
                    continue
                photo = _photo(line, folder)
            except UserError as error:
                raise UserError(f"{file}, line {number}: {error}") from None
            yield checked(PhotoLabels(file, f"line {number}", photo, line))


def _decode(text: str) -> LabelLine | None:
    if len(text.removesuffix("\n")) > MAX_LINE:
        raise UserError(
            f"it is over the limit of {MAX_LINE:,} characters. Write one photo on each line."
        )
    # Files that were joined have a byte-order mark at the start of each part.
    if not (text := text.removeprefix("\ufeff").strip()):
        return None
    refuse_repeated_keys(text)
    try:
        return _DECODER.decode(text)
    except UnicodeError:
        raise UserError("it is not UTF-8. Save the file as UTF-8.") from None
    except msgspec.ValidationError as error:
        inner = BoxLabel if "`$.instances[" in str(error) else LabelLine
        part = VerbLabel if "`$.interactions[" in str(error) else inner
        raise UserError(explain(error, part.__struct_fields__)) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(
            f"{error}. Each line must be one whole JSON object, with no comma after it."
        ) from None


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
