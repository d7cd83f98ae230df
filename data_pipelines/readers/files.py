"""Label files as typed values, or a message that names the file."""

import codecs
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from data_pipelines.errors import UserError

T = TypeVar("T")


def read_json(path: Path, layout: type[T], kind: str) -> T:
    """Decode the fields that `layout` names. The rest, such as COCO's polygons, cost no memory."""
    try:
        return msgspec.json.decode(_read(path), type=layout, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} must be {kind}, as UTF-8 JSON: {error}.") from error


def read_ids(path: Path) -> list[str]:
    """The distinct ids in a split's list of photos."""
    # A misread list would let its photos into the plain stream, so nothing odd is passed over.
    ids = _read(path).decode(errors="replace").split()
    odd = [text for text in ids if not re.fullmatch(r"[\w-]+", text)]
    if odd or not ids:
        found = f"holds {odd[0][:40]!r}" if odd else "is empty"
        raise UserError(f"{path} {found}. It must list photo ids, one a line, as UTF-8 text.")
    return list(dict.fromkeys(ids))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
