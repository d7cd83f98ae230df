"""The three parts of a model: an object detector, region features and an interaction head.

A method that takes `images` or `train` works on a batch. The others work on one image.
"""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from flax import nnx
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float, UInt8
from numpy.random import Generator

from data_pipelines.batch import Labels
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.ops.boxes import iou
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.settings import ModelSettings, PredictSettings, Settings
from diabolo_jax.structures import Detections

Images = UInt8[Array, "batch height width 3"]
Extents = Float[Array, "batch 2"]
"""The width and height that each photo covers, top left in its image."""
Scalar = Float[Array, ""]


class LossTerm(NamedTuple):
    """One image's part of a loss: the batch's total is divided by the batch's weight, plus 1."""

    total: Scalar
    weight: Scalar

    def batch_mean(self) -> Scalar:
        return self.total.sum() / (self.weight.sum() + 1)


class DetectorOutputs(NamedTuple):
    backbone: list[Maps]
    """Feature maps, finest first, with the detector's `channels`."""
    raw: Any
    """Whatever else its `detect` and `losses` need."""


class ObjectDetector(nnx.Module):
    """Images to `Detections`."""

    channels: tuple[int, ...]

    def __init__(self, settings: ModelSettings, taxonomy: Taxonomy, rng: Generator) -> None:
        self.settings, self.taxonomy = settings, taxonomy

    @abstractmethod
    def __call__(
        self, images: Images, extents: Extents, dtype: DTypeLike, train: bool, key: Array | None
    ) -> DetectorOutputs:
        """Feature maps are in `dtype`. There is a key only in training."""

    @abstractmethod
    def detect(
        self, outputs: DetectorOutputs, extent: Float[Array, "2"], settings: PredictSettings
    ) -> Detections:
        """`settings.max_instances` of them, within the photo's width and height."""

    def losses(self, outputs: DetectorOutputs, labels: Labels) -> dict[str, LossTerm]:
        return {}


class RegionFeatures(nnx.Module):
    """Encodes each image once, and then describes any boxes in it."""

    def __init__(self, settings: ModelSettings, detector: ObjectDetector, rng: Generator) -> None:
        self.settings = settings

    @abstractmethod
    def __call__(
        self, images: Images, extents: Extents, outputs: DetectorOutputs, train: bool
    ) -> Any:
        """Arrays with a row for each image. They depend on no box, and so may be cached."""

    @abstractmethod
    def pool(self, encoded: Any, boxes: Float[Array, "instances 4"], side: int) -> Any: ...


class Regions(NamedTuple):
    boxes: Float[Array, "instances box_channels"]
    image: Float[Array, " image_channels"]


class CachedRegions(NamedTuple):
    """`Regions` that were pooled beforehand. Any other box gets those of the box most like it."""

    boxes: Float[Array, "cached 4"]
    vectors: Float[Array, "cached box_channels"]
    image: Float[Array, " image_channels"]


class Features(NamedTuple):
    """One image, as a head sees it."""

    regions: RegionFeatures
    encoded: Any
    side: int
    """Of the letterboxed image, in pixels."""

    def at(self, boxes: Float[Array, "instances 4"]) -> Any:
        if isinstance(self.encoded, CachedRegions):
            cached, vectors, image = self.encoded
            nearest = iou(boxes[:, None], cached).argmax(1)
            return Regions(vectors[nearest].astype("float32"), image.astype("float32"))
        return self.regions.pool(self.encoded, boxes, self.side)


class Scores(NamedTuple):
    """Logarithms of scores, with every instance of one image as a subject."""

    agent: Float[Array, "subjects verbs"]
    choices: Float[Array, "roles subjects choices"]
    """Of the whole triplet: one for each instance as target and, last, one for no target."""


class InteractionHead(nnx.Module):
    """Detections and their features to `Scores`. The taxonomy's rules are applied after it."""

    region_features: ClassVar[type[RegionFeatures] | None] = None
    """The only kind that it can read. Otherwise `model.features` chooses."""

    def __init__(
        self, settings: ModelSettings, taxonomy: Taxonomy, regions: Any, rng: Generator
    ) -> None:
        self.settings, self.taxonomy = settings, taxonomy

    @abstractmethod
    def __call__(
        self, detections: Detections, features: Features, settings: PredictSettings
    ) -> Scores: ...

    @abstractmethod
    def losses(
        self,
        detections: Detections | None,
        features: Features,
        labels: Labels,
        settings: Settings,
        key: Array,
    ) -> dict[str, LossTerm]:
        """`detections` are the detector's own, where one ran. `loss.NAME` weighs a term."""
