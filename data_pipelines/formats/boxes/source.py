"""Where another detector's boxes are, and what the user says about them."""

from typing import NamedTuple


class BoxSource(NamedTuple):
    """The values of `--boxes`, `--box-classes` and `--box-photos`."""

    path: str
    classes: str | None = None
    """How the file numbers its classes, or a file that lists them."""
    photos: str | None = None
    """The dataset's file, which says what photo each `image_id` stands for."""
