"""The Python API: a trained model that takes photos, folders and videos as they are."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import BoxFile
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.formats.instances import Instance, Interaction
from diabolo_jax.inference.frames import Frame, Photo, frame_of, frames_in
from diabolo_jax.inference.given import Boxes, boxes_for_files, from_instances, warn
from diabolo_jax.inference.inputs import find_files, is_video
from diabolo_jax.inference.result import Result
from diabolo_jax.settings import Thresholds

if TYPE_CHECKING:
    from diabolo_jax.inference.predictor import Predictor
    from diabolo_jax.models.diabolo import Diabolo

__all__ = ["Detector", "Instance", "Interaction", "Result", "Thresholds", "UserError"]


class Detector:
    """Detects human-object interactions (HOI): who does what to what.

        detector = Detector.load("runs/demo")
        result = detector("photo.jpg")
        for result in detector.stream("clip.mp4"):
            ...

    `thresholds` are the model's own, and may be replaced. `threshold=T` overrides all for a call.
    """

    def __init__(self, predictor: "Predictor") -> None:
        self._predictor = predictor
        self.taxonomy = predictor.metadata.taxonomy
        self.thresholds = predictor.metadata.thresholds

    @property
    def thresholds(self) -> Thresholds:
        return self._thresholds

    @thresholds.setter
    def thresholds(self, value: Thresholds | float) -> None:
        self._thresholds = _as_thresholds(value)

    @classmethod
    def load(cls, model: str | os.PathLike) -> Self:
        """From a work folder, an export, or hf://OWNER/NAME."""
        from diabolo_jax.inference.predictor import Predictor  # It imports JAX.

        return cls(Predictor.load(model))

    def module(self) -> "Diabolo":
        """The Flax module with its weights. Changing it leaves this detector as it is."""
        return self._predictor.module()

    @overload
    def __call__(
        self, images: Photo, *, boxes: Boxes | None = None, threshold: float | None = None
    ) -> Result: ...

    @overload
    def __call__(
        self,
        images: list[Photo] | tuple[Photo, ...],
        *,
        boxes: Sequence[Boxes] | None = None,
        threshold: float | None = None,
    ) -> list[Result]: ...

    def __call__(self, images: Any, *, boxes: Any = None, threshold: float | None = None) -> Any:
        """The result for a path, a PIL image or an RGB array; or a list of them for a list.

        `boxes` takes the place of the model's own detections. For a list, give a list of those.
        """
        if isinstance(boxes, str | os.PathLike):
            raise UserError("A file of boxes needs `detector.stream(paths, boxes=FILE)`.")
        if _is_one(images):
            return self([images], boxes=None if boxes is None else [boxes], threshold=threshold)[0]
        images, thresholds = list(images), self._for_call(threshold)
        if boxes is not None and not (isinstance(boxes, Collection) and len(boxes) == len(images)):
            raise UserError(f"There are {len(images)} images. Give a list of boxes for each.")
        for path in (each for each in images if isinstance(each, str | os.PathLike)):
            if is_video(Path(path)) or Path(path).expanduser().is_dir():
                raise UserError(f"{path} has many results. Loop over `detector.stream(path)`.")
        given = (
            [None] * len(images)
            if boxes is None
            else [from_instances(each, self.taxonomy) for each in boxes]
        )
        return list(self._run(map(frame_of, images, given), thresholds, None))

    def stream(
        self,
        inputs: Photo | Iterable[Photo],
        *,
        every: int = 1,
        boxes: str | os.PathLike | BoxFile | None = None,
        box_classes: str | os.PathLike | None = None,
        box_photos: str | os.PathLike | None = None,
        threshold: float | None = None,
        on_fault: Callable[[UserError], object] | None = None,
    ) -> Iterator[Result]:
        """A result for each photo and frame, in order, in constant memory.

        `inputs` are photos, folders and videos, or any iterable of images, even an endless one.
        `every` thins out a video's frames, and images that are not paths.
        `boxes`, `box_classes` and `box_photos` are as the flags of `diabolo predict`.
        What cannot be read raises UserError, or else goes to `on_fault` and is skipped.
        """
        if not isinstance(every, Integral) or every < 1:
            raise UserError(f"every must be a whole number, 1 or more, not {every!r}.")
        sources: Iterable[Any] = _expand(inputs)
        if isinstance(boxes, str | os.PathLike):
            sources = list(sources)
            files = [each for each in sources if isinstance(each, str)]
            if any(not isinstance(each, str | UserError) for each in sources):
                raise UserError("A file of boxes needs files. Use `detector(image, boxes=...)`.")
            about = (os.fspath(each) if each else None for each in (box_classes, box_photos))
            boxes = boxes_for_files(BoxSource(os.fspath(boxes), *about), self.taxonomy, files, warn)
        elif box_classes or box_photos or not isinstance(boxes, BoxFile | None):
            raise UserError("Give `boxes` as a file. For a list, use `detector(image, boxes=...)`.")
        return self._run(frames_in(sources, every, boxes), self._for_call(threshold), on_fault)

    def __repr__(self) -> str:
        settings, taxonomy = self._predictor.metadata.settings, self.taxonomy
        return (
            f"Detector({settings.model.detector} at {settings.data.image_size} px, "
            f"{len(taxonomy.classes)} classes, {len(taxonomy.verbs)} verbs, {self.thresholds})"
        )

    def _for_call(self, threshold: float | None) -> Thresholds:
        return self.thresholds if threshold is None else _as_thresholds(threshold)

    def _run(
        self,
        frames: Iterable[Frame | UserError],
        thresholds: Thresholds,
        on_fault: Callable[[UserError], object] | None,
    ) -> Iterator[Result]:
        for result in self._predictor.results(frames, thresholds):
            if isinstance(result, UserError):
                if on_fault is None:
                    raise result
                on_fault(result)
                continue
            yield result
            # A frame is at hand while it is the newest. After that, it is read again if need be.
            if result.frame is not None:
                result.pixels = None


def _as_thresholds(value: Any) -> Thresholds:
    try:
        if not isinstance(value, Thresholds):
            return Thresholds.all_at(float(value))
        for level in value.levels:
            Thresholds.all_at(level)
        return value
    except (TypeError, ValueError):
        raise UserError(f"Give a threshold from 0 to 1, or Thresholds, not {value!r}.") from None


def _is_one(images: object) -> bool:
    """An array of four axes is a batch."""
    if hasattr(images, "ndim"):
        return images.ndim != 4
    is_file = isinstance(images, str | bytes | bytearray) or hasattr(images, "read")
    return is_file or not isinstance(images, Iterable)


def _expand(inputs: Any) -> Iterator[Photo | UserError]:
    for each in [inputs] if _is_one(inputs) else inputs:
        is_path = isinstance(each, str | os.PathLike)
        yield from find_files(Path(each).expanduser()) if is_path else [each]
