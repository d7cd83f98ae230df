"""Names and writes the pictures made from inputs, so that none takes another file's place.

Each picture's header holds a mark that stands for its input. A name is used only if it is free or
bears the same mark, so a rerun replaces its own pictures and nothing else. Labels point to saved
frames, so a frame's mark stands for its pixels too, and a frame is never replaced. Nor is what
was drawn from a live source, whose mark is random.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.media.addresses import is_address
from data_pipelines.media.photos import encode
from diabolo_jax.files import TemporaryFile, naming

MARK = "Made by diabolo predict from "
HEADER_BYTES = 2048
DRAWN_PHOTO, DRAWN_VIDEO, DRAWN_PAGE = DRAWN = ".drawn.jpg", ".drawn.mp4", ".drawn.html"
FRAME = ".frame.jpg"
MAX_JPEG_SIDE = 65_500


class OutputFile:
    """Where one picture goes. Its name is settled last, since another run may share the folder."""

    def __init__(self, plain: Path, ending: str, mark: str) -> None:
        self._stem, self._ending, self.mark = plain.stem, ending, mark
        self.path = plain.with_name(plain.stem + ending)

    def beside(self, ending: str) -> "OutputFile":
        """For another file about the same input, under the name that this one has."""
        plain = self.path.with_name(self.path.name.removesuffix(self._ending) + ".plain")
        return OutputFile(plain, ending, self.mark)

    def check_size(self, picture: Image.Image, limit: int) -> None:
        if (side := max(picture.size)) > limit:
            raise UserError(
                f"Cannot write {self.path}: it has a side of {side:,} pixels, and its format "
                f"holds {limit:,}. Shrink the input first."
            )

    def save(self, picture: Image.Image) -> Path:
        self.check_size(picture, MAX_JPEG_SIDE)
        with naming(self.path), TemporaryFile(self.path.parent) as temporary:
            jpeg = encode(picture, "JPEG", quality=92, subsampling=0, comment=self.mark)
            temporary.path.write_bytes(jpeg)
            self.publish(temporary)
        return self.path

    def publish(self, temporary: TemporaryFile) -> None:
        for number in count(2):
            with suppress(FileExistsError):
                return temporary.publish(self.path, replace=False)
            if _has_mark(self.path, self.mark):
                if self._ending in DRAWN:
                    temporary.publish(self.path, replace=True)
                return
            self.path = self.path.with_name(f"{self._stem}-{number}{self._ending}")


class OutputFolder:
    """It repeats the layout of the inputs, from the deepest folder that holds them all."""

    def __init__(self, folder: Path, inputs: Iterable[Path | str]) -> None:
        paths = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100
        self._folder = folder
        self._root = os.path.commonpath([x if x.is_dir() else x.parent for x in paths])

    def file(self, source: str, ending: str, pixels: bytes = b"") -> OutputFile:
        if is_address(source):
            name = re.sub(r"\W+", "-", source.rpartition("://")[2])[:100].strip("-")
            return OutputFile(self._folder / name, ending, MARK + uuid.uuid4().hex)
        digest = hashlib.sha256(os.fsencode(os.path.realpath(source)) + pixels).hexdigest()
        plain = self._folder / os.path.relpath(source, self._root)
        return OutputFile(plain, ending, MARK + digest[:16])


def is_made_here(path: Path, endings: tuple[str, ...] = DRAWN) -> bool:
    return path.name.endswith(endings) and _has_mark(path, MARK)


def _has_mark(path: Path, mark: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return mark.encode() in file.read(HEADER_BYTES)
    return False
