"""Reads the files that users write, or raises a message that names the file."""

import codecs
import contextlib
import json
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

import msgspec

from data_pipelines.errors import UserError

T = TypeVar("T")


def read_json(path: Path, layout: type[T], kind: str, unique_keys: bool = False) -> T:
    """Decode the fields that `layout` names. The rest, such as COCO's polygons, cost no memory."""
    content = read_bytes(path)
    if unique_keys:
        with located(path):
            refuse_repeated_keys(content)
    try:
        return msgspec.json.decode(content, type=layout, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} must be {kind}, as UTF-8 JSON: {error}.") from error


def json_lines(path: Path, file: TextIO, limit: int | None = None) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number. `limit` is in characters."""
    limit = limit or sys.maxsize - 1
    for number, text in enumerate(iter(partial(file.readline, limit + 1), ""), 1):
        if len(text.removesuffix("\n")) > limit:
            raise UserError(
                f"{path}, line {number}: it is over the limit of {limit:,} characters. "
                "Write one photo on each line."
            )
        # Files that were joined have a byte-order mark at the start of each part.
        if text := text.removeprefix("\ufeff").strip():
            yield number, text


def refuse_repeated_keys(text: str | bytes) -> None:
    """A decoder keeps the last value of a key without a word. Other faults are left to it."""

    def check(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise UserError(f"the key {key[:40]!r} is repeated. Merge or remove one.")

    with contextlib.suppress(ValueError, RecursionError):
        json.loads(text, object_pairs_hook=check, parse_float=len, parse_int=len)


def read_ids(path: Path) -> list[str]:
    """The distinct ids in a split's list of photos."""
    # A misread list would let its photos into the detection-only stream, so nothing odd passes.
    ids = read_bytes(path).decode(errors="replace").split()
    odd = [text for text in ids if not re.fullmatch(r"[\w-]+", text)]
    if odd or not ids:
        found = f"holds {odd[0][:40]!r}" if odd else "is empty"
        raise UserError(f"{path} {found}. It must list photo ids, one a line, as UTF-8 text.")
    return list(dict.fromkeys(ids))


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text("utf-8-sig")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8 text")
        raise UserError(f"Cannot read {path}: {reason}.") from error


@contextlib.contextmanager
def located(*where: object) -> Iterator[None]:
    """Puts a file, and a place in it, before the message of a `UserError`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{', '.join(map(str, where))}: {error}") from None


def normalise(name: str) -> str:
    """macOS writes an accent apart from its letter, and other systems together with it."""
    return unicodedata.normalize("NFC", name.strip())
