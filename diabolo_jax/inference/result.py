"""The result for one photo or frame, as the API returns it."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.media import photos

if TYPE_CHECKING:
    from diabolo_jax.video.timeline import Candidates, Ongoing

NOTEBOOK_SIDE = 1024


@dataclass(repr=False)
class Result:
    """Who does what to what in one photo, or in one frame of a video."""

    image: str | None
    """The file, or None for pixels that were given directly."""
    width: int
    height: int
    instances: tuple[Instance, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    frame: int | None = None
    """Counted from 0."""
    time: float | None = None
    """Seconds since the first frame."""
    pixels: Image.Image | None = field(default=None, compare=False)
    """Kept only where there is no file, so that a long list of results takes little memory."""
    shot: int = 0
    """How many cuts came before the frame."""
    candidates: "Candidates | None" = field(default=None, compare=False)
    """What tracking works from, until it has."""
    ongoing: "Callable[[], Ongoing] | None" = field(default=None, compare=False)
    """The events in progress, while this is a stream's newest frame."""

    def to_json(self) -> dict[str, Any]:
        """The line that `diabolo predict` writes, as plain lists and dicts."""
        when = {} if self.frame is None else {"frame": self.frame, "time": self.time}
        return {
            "image": self.image,
            **when,
            "width": self.width,
            "height": self.height,
            "instances": [_fields(each) | {"box": list(each.box)} for each in self.instances],
            "interactions": [_fields(each) for each in self.interactions],
        }

    def photo(self) -> Image.Image:
        """The upright, full-size photo that the boxes are on."""
        if self.pixels is not None:
            return self.pixels
        if self.image is None:
            raise UserError("This result has neither `image` nor `pixels`. Give it one of them.")
        if self.frame is not None:
            from data_pipelines.media import videos

            return videos.photo_at(Path(self.image), self.frame, self.time or 0)
        with photos.naming_faults(self.image):
            return photos.decode_upright(Path(self.image))

    def draw(self, text_size: int | None = None) -> Image.Image:
        """A new picture: the photo with its boxes, arrows and verbs. A small one is enlarged."""
        from diabolo_jax.visualization.drawing import draw, enlarged

        photo = enlarged(self.photo())
        return draw(photo, (self.width, self.height), self.instances, self.interactions, text_size)

    def describe(self, interaction: Interaction) -> str:
        """In words: `person 0 cut cake 2 with knife 3`."""
        words = [self._name(interaction.subject), interaction.verb]
        if interaction.target is not None:
            words.append(self._name(interaction.target))
        if interaction.instrument is not None:
            words += ["with", self._name(interaction.instrument)]
        return " ".join(words)

    def __repr__(self) -> str:
        when = "" if self.frame is None else f", frame {self.frame} at {self.time:.2f} s"
        lines = [f"{self.image or 'Image'}{when} ({self.width} x {self.height})"]
        lines.append("  Instances:" if self.instances else "  Nothing found")
        for index, each in enumerate(self.instances):
            box = [round(corner) for corner in each.box]
            track = "" if each.track is None else f", track {each.track}"
            lines.append(f"    {_score(each)}{self._name(index)} at {box}{track}")
        if self.interactions:
            lines.append("  Interactions:")
        lines += [f"    {_score(each)}{self.describe(each)}" for each in self.interactions]
        return "\n".join(lines)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ongoing": None}

    def _repr_jpeg_(self) -> bytes:
        """What a notebook shows."""
        picture, encoded = self.draw(), io.BytesIO()
        picture.thumbnail((NOTEBOOK_SIDE, NOTEBOOK_SIDE))
        picture.save(encoded, "JPEG", quality=90, subsampling=0)
        return encoded.getvalue()

    def _name(self, index: int) -> str:
        return f"{self.instances[index].label} {index}"


def _fields(entry: Instance | Interaction) -> dict[str, Any]:
    fields, optional = vars(entry), ("score", "meta", "track")
    return {key: x for key, x in fields.items() if key not in optional or x is not None}


def _score(entry: Instance | Interaction) -> str:
    return "" if entry.score is None else f"{entry.score:.2f}  "
