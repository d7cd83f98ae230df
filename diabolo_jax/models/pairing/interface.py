"""What the rest of the model knows of a pairing."""

from abc import abstractmethod
from typing import Any, NamedTuple, TypeAlias

from flax import nnx
from jax import Array
from jaxtyping import Float, UInt8
from numpy.random import Generator

from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.detection.anchors import Anchors
from diabolo_jax.detection.nms import Instances
from diabolo_jax.models.depthwise import Maps
from diabolo_jax.models.family import Architecture
from diabolo_jax.settings import ModelSettings, PredictSettings

Features: TypeAlias = Any
"""Arrays, each with a row for every image, that only the pairing which made them reads."""


class Seen(NamedTuple):
    """A batch, at each depth of the detector."""

    images: UInt8[Array, "batch height width 3"]
    backbone: list[Maps]
    pyramid: list[Maps]


class Judgement(NamedTuple):
    """Log scores, with every instance of one image as a subject."""

    agent: Float[Array, "subjects verbs"]
    choices: Float[Array, "roles subjects choices"]
    """Of the whole triplet: one for each instance and, last, one for no target at all."""


class Pairing(nnx.Module):
    def __init__(
        self,
        settings: ModelSettings,
        taxonomy: Taxonomy,
        architecture: Architecture,
        backbone_channels: tuple[int, ...],
        rng: Generator,
    ) -> None:
        self.settings, self.taxonomy = settings, taxonomy

    @abstractmethod
    def features(self, seen: Seen, train: bool) -> Features:
        """All that is computed for whole images, before any instance is known."""

    @abstractmethod
    def judge(
        self, features: Features, instances: Instances, anchors: Anchors, settings: PredictSettings
    ) -> Judgement:
        """For one image."""
