"""Label files as typed values, or a message that names the file."""

import codecs
import contextlib
import json
import re
from collections import Counter
from pathlib import Path
from typing import TypeVar

import msgspec

from data_pipelines.errors import UserError

T = TypeVar("T")


def read_json(path: Path, layout: type[T], kind: str) -> T:
    """Decode the fields that `layout` names. The rest, such as COCO's polygons, cost no memory."""
    try:
        return msgspec.json.decode(read_bytes(path), type=layout, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} must be {kind}, as UTF-8 JSON: {error}.") from error


def refuse_repeated_keys(text: str | bytes, where: str = "") -> None:
    """A decoder keeps the last value of a key without a word. Other faults are left to it."""

    def check(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(f"{where}the key {key[:40]!r} is repeated. Merge or remove one.")

    with contextlib.suppress(ValueError, RecursionError):
        json.loads(text, object_pairs_hook=check, parse_float=len, parse_int=len)


def read_ids(path: Path) -> list[str]:
    """The distinct ids in a split's list of photos."""
    # A misread list would let its photos into the plain stream, so nothing odd is passed over.
    ids = read_bytes(path).decode(errors="replace").split()
    odd = [text for text in ids if not re.fullmatch(r"[\w-]+", text)]
    if odd or not ids:
        found = f"holds {odd[0][:40]!r}" if odd else "is empty"
        raise UserError(f"{path} {found}. It must list photo ids, one a line, as UTF-8 text.")
    return list(dict.fromkeys(ids))


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
