"""Where a photo becomes a result: letterbox, batch, run the compiled model, unpad, postprocess."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh
from PIL import Image

from data_pipelines.batch import Array
from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import BoxArrays, as_arrays, in_pixels
from data_pipelines.formats.own.entries import MAX_INSTANCES
from data_pipelines.media import photos
from diabolo_jax import devices
from diabolo_jax.checkpoints.reading import Checkpoint, read_checkpoint
from diabolo_jax.inference.frames import Frame, prefetch
from diabolo_jax.inference.phrases.selection import Phrases
from diabolo_jax.inference.postprocess import postprocess
from diabolo_jax.inference.programs import cached_program
from diabolo_jax.inference.result import Result
from diabolo_jax.registry import DETECTORS, FEATURES, HEADS
from diabolo_jax.settings import Thresholds
from diabolo_jax.structures import Detections, PaddedPredictions, Vocabulary

if TYPE_CHECKING:
    from diabolo_jax.models.diabolo import Diabolo

MAX_KEPT_PIXELS = 25_000_000
"""In a batch, of which a few wait at once. Larger photos are decoded again to be drawn."""


class LetterboxedImage(NamedTuple):
    pixels: photos.Pixels
    extent: photos.Size
    """The width and height that the photo covers."""
    scale: np.ndarray
    """From the photo's own pixels to these, in x and y."""
    given: BoxArrays | None
    """Boxes that replace the detector's, in the photo's own pixels."""
    postprocess: Callable[[PaddedPredictions], Any]


class Predictor:
    """Runs a checkpoint on this host's devices, with one compiled program for each shape."""

    def __init__(self, checkpoint: Checkpoint, phrases: Phrases | None = None) -> None:
        """With `phrases`, results are in their terms."""
        self.checkpoint, self.metadata, self.phrases = checkpoint, checkpoint.metadata, phrases
        terms = phrases or self.metadata
        self.taxonomy, self.thresholds = terms.taxonomy, terms.thresholds
        self._programs: dict[str, jax.stages.Compiled] = {}

    @classmethod
    def load(
        cls,
        model: str | os.PathLike,
        find: Iterable[str] | None = None,
        classes: Sequence[str] = (),
    ) -> Self:
        _refuse_fork()
        checkpoint = read_checkpoint(model)
        return cls(checkpoint, None if find is None else Phrases.read(checkpoint, find, classes))

    def set_weights(self, weights: dict[str, np.ndarray]) -> None:
        """Those of another checkpoint of the same model. Nothing is compiled again."""
        self.checkpoint = self.checkpoint._replace(weights=weights)
        vars(self).pop("_weights", None)

    def module(self) -> "Diabolo":
        return self.checkpoint._replace(
            weights=jax.device_put(self.checkpoint.all_weights())
        ).module()

    def results(
        self, frames: Iterable[Frame | UserError], thresholds: Thresholds
    ) -> Iterator[Result | UserError]:
        """In order. A fault takes the place of what could not be read."""
        images = prefetch(partial(self._letterbox, thresholds), frames, self.batch_size + 1)
        return self.stream(images, self.metadata.settings.predict.max_instances)

    def live_results(
        self, frames: Iterable[Frame | UserError], thresholds: Thresholds
    ) -> Iterator[Result | UserError]:
        """A frame is taken only once the result before it has been, and shares no batch."""
        run = partial(self._start, slots=0, size=self._mesh.size)
        blank = Frame(lambda: Image.new("RGB", (1, 1)))
        jax.block_until_ready(run([self._letterbox(thresholds, blank)]))  # Or a frame would wait.
        for frame in frames:
            batch = [frame if isinstance(frame, UserError) else self._letterbox(thresholds, frame)]
            yield from self._unpack(batch, run(batch))

    def stream(self, images: Iterator[LetterboxedImage | UserError], slots: int) -> Iterator[Any]:
        """Each image's postprocessed predictions. Given boxes are padded to at least `slots`.

        Too few to fill a batch go one to a device. A last batch is padded, to compile nothing more.
        """
        first = list(islice(images, self.batch_size))
        size = self.batch_size if len(first) == self.batch_size else self._mesh.size
        images = chain(first, images)
        batches = iter(lambda: list(islice(images, size)), [])
        started = ((batch, self._start(batch, slots, size)) for batch in batches)
        # A batch is unpacked once the next has started, so that the devices work meanwhile.
        for (batch, outputs), _next in pairwise(chain(started, [([], None)])):
            yield from self._unpack(batch, outputs)

    def __call__(
        self, images: Array, extents: Array, given: Detections | None = None
    ) -> PaddedPredictions:
        """Starts the devices on a batch, as `Diabolo` takes it, and does not wait for them."""
        _refuse_fork()
        batch = jax.device_put((images, extents, given), devices.batch_sharding(self._mesh))
        arrays = jax.tree.leaves((batch, self._weights[1]))
        types = str([(array.shape, array.dtype.name) for array in arrays])
        if types not in self._programs:
            lower = partial(self.lower, *batch)
            self._programs[types] = cached_program(self._cache_key(types), self._mesh, lower)
        return self._programs[types](self._weights, *batch)

    def lower(self, images: Array, extents: Array, given: Any = None) -> jax.stages.Lowered:
        """Builds and traces the network, which a start from the cache does without."""
        from diabolo_jax.models.weights import with_weights

        model, settings, mesh = self.checkpoint.module(), self.metadata.settings, self._mesh
        dtype = devices.compute_dtype(settings.train.precision, mesh)

        def predict(weights: Any, images: Array, extents: Array, given: Any) -> PaddedPredictions:
            network, vocabulary = with_weights(model, weights[0]), weights[1]
            return network(images, extents, given, settings.predict, dtype, vocabulary)

        # With unused weights dropped, two programs that read different ones could lower alike.
        jitted = jax.jit(predict, keep_unused=True, compiler_options=devices.compiler_options(mesh))
        batch = jax.device_put((images, extents, given), devices.batch_sharding(mesh))
        return jitted.lower(self._weights, *batch)

    @cached_property
    def batch_size(self) -> int:
        return devices.suitable_batch(self._mesh)

    def __reduce__(self) -> tuple[type[Self], tuple[Checkpoint, Phrases | None]]:
        """Unpickling touches no device, since a pool hangs if it raises."""
        return type(self), (self.checkpoint, self.phrases)

    @cached_property
    def _mesh(self) -> Mesh:
        _refuse_fork()
        return devices.local_mesh()

    @cached_property
    def _weights(self) -> tuple[dict[str, jax.Array], Vocabulary | None]:
        weights = self.checkpoint.all_weights(), self.phrases and self.phrases.vocabulary
        return jax.device_put(weights, devices.replicated(self._mesh))

    def _letterbox(self, thresholds: Thresholds, frame: Frame) -> LetterboxedImage:
        side, taxonomy = self.metadata.settings.data.image_size, self.taxonomy
        with photos.naming_faults(frame.image or "the image"):
            photo = frame.decode()
        extent, pixels = photos.fit(*photo.size, side), np.empty((side, side, 3), np.uint8)
        photos.paste(photos.resize(photo, extent), pixels)
        given = in_pixels(frame.given, frame.image, photo.size) if frame.given else None
        boxes = None if given is None else as_arrays(given, taxonomy)
        blank = Result(
            frame.image, *photo.size, frame=frame.number, time=frame.time, shot=frame.shot
        )
        fits = self.batch_size * photo.width * photo.height <= MAX_KEPT_PIXELS
        if frame.image is None or frame.number is not None or (frame.keep and fits):
            blank.pixels = photo
        thresholds = thresholds if given is None else thresholds.for_given_boxes()
        finish = partial(postprocess, blank, extent, taxonomy, thresholds, given)
        return LetterboxedImage(pixels, extent, np.divide(extent, photo.size), boxes, finish)

    def _start(
        self, batch: Sequence[LetterboxedImage | UserError], slots: int, size: int
    ) -> PaddedPredictions | None:
        if not (images := [each for each in batch if not isinstance(each, UserError)]):
            return None
        images += images[-1:] * (size - len(images))
        extents = np.array([each.extent for each in images], np.float32)
        return self(np.stack([each.pixels for each in images]), extents, _pad_given(images, slots))

    def _cache_key(self, types: str) -> object:
        """None for a user's own parts, whose code may have changed.

        The weights are arguments, so a run's checkpoints and exports share one program.
        """
        settings, model = self.metadata.settings, self.metadata.settings.model
        parts = (DETECTORS, model.detector), (FEATURES, model.features), (HEADS, model.pairing)
        if any(name not in registry.built_in for registry, name in parts):
            return None
        options = model, settings.predict, settings.train.precision
        return options, self.metadata.taxonomy, self.metadata.shapes, types

    def _unpack(self, batch: Sequence[LetterboxedImage | UserError], outputs: Any) -> Iterator[Any]:
        arrays, structure = jax.tree.flatten(jax.device_get(outputs))
        rows: Iterator[Any] = (jax.tree.unflatten(structure, x) for x in zip(*arrays, strict=True))
        rows = map(self.phrases.select, rows) if self.phrases else rows
        for each in batch:
            yield each if isinstance(each, UserError) else each.postprocess(next(rows))


def _pad_given(images: Sequence[LetterboxedImage], slots: int) -> Detections | None:
    """The slots double until the boxes fit, so that few shapes are compiled."""
    if not (given := [(each.given, each.scale) for each in images if each.given]):
        return None
    most = max(len(boxes.scores) for boxes, _ in given)
    while slots < most:
        slots = min(2 * slots, max(most, MAX_INSTANCES))
    shape = len(given), slots
    batch = Detections(
        np.zeros((*shape, 4), np.float32), np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    )
    for row, ((boxes, classes, scores), scale) in enumerate(given):
        for into, values in zip(batch, (boxes * np.tile(scale, 2), classes, scores), strict=True):
            into[row, : len(values)] = values
    return batch


_first_process = cache(os.getpid)
"""A forked child inherits its parent's answer."""


def _refuse_fork() -> None:
    if _first_process() != os.getpid():
        raise UserError(
            "This process was forked from one that had loaded a model, and JAX would hang in it. "
            'Start workers with multiprocessing.get_context("spawn"), or load only after the fork.'
        )
