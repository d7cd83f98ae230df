"""The Python API: a trained model that takes photos, folders and videos as they are."""

import os
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import BoxFile
from data_pipelines.formats.instances import Instance, Interaction
from data_pipelines.media.addresses import is_address
from diabolo_jax.inference.frames import Photo, as_video, frame_of, frames_in, newest_frames
from diabolo_jax.inference.given import Boxes, from_file, from_instances
from diabolo_jax.inference.inputs import find_files, is_video
from diabolo_jax.inference.result import Result
from diabolo_jax.inference.tracking import with_tracks
from diabolo_jax.settings import Thresholds
from diabolo_jax.video.events import Event

if TYPE_CHECKING:
    from diabolo_jax.inference.predictor import Predictor
    from diabolo_jax.models.diabolo import Diabolo

__all__ = ["Detector", "Event", "Instance", "Interaction", "Result", "Thresholds", "UserError"]

OnFault = Callable[[UserError], object]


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
        self.taxonomy, self.thresholds = predictor.taxonomy, predictor.thresholds
        self.readings = dict(predictor.phrases.readings if predictor.phrases else {})

    @property
    def thresholds(self) -> Thresholds:
        return self._thresholds

    @thresholds.setter
    def thresholds(self, value: Thresholds | float) -> None:
        self._thresholds = _as_thresholds(value)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike = "pretrained",
        *,
        find: Iterable[str] | None = None,
        classes: Iterable[str] = (),
    ) -> Self:
        """From `pretrained`, a work folder, an export, or hf://OWNER/NAME.

        With `find` it reports only those phrases, and `readings` says how it read each. They may
        name `classes` that the model lacks, whose boxes you give.
        """
        from diabolo_jax.inference.predictor import Predictor  # It imports JAX.

        if (classes := [classes] if isinstance(classes, str) else [*classes]) and find is None:
            raise UserError("`classes` are for phrases to name. Add `find`, or drop them.")
        return cls(Predictor.load(model, find, classes))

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
            if not is_address(path) and (is_video(Path(path)) or Path(path).expanduser().is_dir()):
                raise UserError(f"{path} has many results. Loop over `detector.stream(path)`.")
        given = (
            [None] * len(images)
            if boxes is None
            else [from_instances(each, self.taxonomy) for each in boxes]
        )
        return list(_hand_out(self._predictor.results(map(frame_of, images, given), thresholds)))

    def stream(
        self,
        inputs: Photo | Iterable[Photo],
        *,
        every: int = 1,
        boxes: str | os.PathLike | BoxFile | None = None,
        box_classes: str | os.PathLike | None = None,
        box_photos: str | os.PathLike | None = None,
        threshold: float | None = None,
        fps: float | None = None,
        live: bool = False,
        for_drawing: bool = False,
        on_fault: OnFault | None = None,
        on_event: Callable[[Event], object] = lambda event: None,
    ) -> Generator[Result, None, None]:
        """A result for each photo and frame, in order, in constant memory.

        `inputs` are photos, folders and videos, or any iterable of images, even an endless one.
        Images are the frames of a video if they have an `fps`, or are `live`. Of those that are
        live, and of a camera or a stream, which is given by its address, it takes only the newest.
        `every` thins out a video's frames, and images that are not paths.
        `boxes`, `box_classes` and `box_photos` are as the flags of `diabolo predict`.
        `for_drawing` keeps a photo's pixels until the next result, so that it is decoded once.
        What cannot be read raises UserError, or else goes to `on_fault` and is skipped.
        Each event goes to `on_event` as it ends, and those in progress when the stream does.
        """
        if not isinstance(every, Integral) or every < 1:
            raise UserError(f"every must be a whole number, 1 or more, not {every!r}.")
        if fps is not None and (live or not isinstance(fps, Real) or not 0 < fps < float("inf")):
            raise UserError(f"fps must be above 0, not {fps!r}. Live frames need none.")
        if isinstance(inputs, list | tuple) and len(inputs) == 1 and is_address(inputs[0]):
            inputs = inputs[0]
        thresholds, run = self._for_call(threshold), self._predictor.results
        sources, box_file = from_file(
            _expand(inputs), self.taxonomy, boxes, box_classes, box_photos
        )
        if is_address(inputs) or live:
            source = str(inputs) if is_address(inputs) else _each(inputs)
            frames, run = newest_frames(source, every), self._predictor.live_results
        elif fps:
            frames = as_video(_each(inputs), every, fps)
        else:
            frames = frames_in(sources, every, box_file, for_drawing)
        first_tracks = box_file.free_tracks() if box_file else {}
        results = with_tracks(run(frames, thresholds), self.taxonomy, on_event, first_tracks)
        return _hand_out(results, on_fault)

    def events(self, inputs: Photo | Iterable[Photo], **options: Any) -> Iterator[Event]:
        """Each event as it ends. It takes what `stream` does, and photos have none.

        A fault or Ctrl-C ends the events in progress, and is raised after them.
        """
        ended: deque[Event] = deque()
        return _events(self.stream(inputs, on_event=ended.append, **options), ended)

    def __repr__(self) -> str:
        settings, taxonomy = self._predictor.metadata.settings, self.taxonomy
        return (
            f"Detector({settings.model.detector} at {settings.data.image_size} px, "
            f"{len(taxonomy.classes)} classes, {len(taxonomy.verbs)} verbs, {self.thresholds})"
        )

    def _for_call(self, threshold: float | None) -> Thresholds:
        return self.thresholds if threshold is None else _as_thresholds(threshold)


def _hand_out(
    results: Iterator[Result | UserError], on_fault: OnFault | None = None
) -> Generator[Result, None, None]:
    with closing(results):  # type: ignore[type-var]
        for result in results:
            if isinstance(result, UserError):
                if on_fault is None:
                    raise result
                on_fault(result)
                continue
            yield result
            # Its pixels are at hand while it is the newest. After that, a file is read again.
            result.ongoing = None
            if result.image is not None and not is_address(result.image):
                result.pixels = None


def _events(results: Generator[Result, None, None], ended: deque[Event]) -> Iterator[Event]:
    try:
        with closing(results):
            for result in results:
                if result.image is None and result.frame is None:
                    raise UserError("Events need times. Give these images `fps=N` or `live=True`.")
                while ended:
                    yield ended.popleft()
    except (Exception, KeyboardInterrupt):
        yield from ended
        raise
    yield from ended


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


def _each(inputs: Any) -> Iterable[Photo]:
    return [inputs] if _is_one(inputs) else inputs


def _expand(inputs: Any) -> Iterator[Photo | UserError]:
    for each in _each(inputs):
        if isinstance(each, str | os.PathLike) and not is_address(each):
            yield from find_files(Path(each).expanduser())
        else:
            yield each
