"""A dataset's published files under `data.root`, and what to tell a user who lacks some."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import MissingDataError


class Remote(NamedTuple):
    """A file at a public address, and how to know that it arrived whole."""

    url: str
    size: int
    sha256: str | None = None


@dataclass(frozen=True, eq=False)
class Release:
    title: str
    advice: str
    """How to get it, with `{folder}` for where it belongs."""
    remotes: dict[str, Remote] = field(default_factory=dict)
    """Where each file or folder comes from, by its path in that folder and in its archive."""


class Absent(NamedTuple):
    """A file or folder that is needed and is not there."""

    release: Release
    folder: Path
    name: str
    """Relative to `folder`."""


def require(absent: Sequence[Absent]) -> None:
    """Raise one message for all that is absent: what to get, from where, and where to put it."""
    names = defaultdict(list)
    for release, folder, name in dict.fromkeys(absent):
        names[release, folder.absolute()].append(name)
    paragraphs = [
        f"{release.title} lacks {', '.join(lacking)}. {release.advice.format(folder=folder)}"
        for (release, folder), lacking in names.items()
    ]
    if paragraphs:
        cure = "If the data lies elsewhere, set --config.data.root."
        raise MissingDataError("\n\n".join(["Some data is missing.", *paragraphs, cure]))


def has_files(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    # Unlike `Path.iterdir`, this does not list all of COCO's 118,000 photos first.
    with os.scandir(folder) as entries:
        return any(entries)
