"""SigLIP 2 as `RegionFeatures`: the photo is encoded once, and attention pools each box."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.models.interfaces import (
    DetectorOutputs,
    Extents,
    Images,
    ObjectDetector,
    RegionFeatures,
    Regions,
)
from diabolo_jax.models.pooling import coverage
from diabolo_jax.models.siglip.towers import GRID, SIDE, WIDTH, ImageTower
from diabolo_jax.settings import ModelSettings

LENGTH = 14.0
"""Of each vector, so that its numbers are about a half."""

Encoded = tuple[Float[Array, "*batch patches width"], Float[Array, "*batch 2"]]
"""The patches' features, and the extent that they cover."""


class SiglipFeatures(RegionFeatures):
    """A region is a vector in the space of SigLIP's text."""

    box_channels = image_channels = WIDTH

    def __init__(self, settings: ModelSettings, detector: ObjectDetector, rng: Generator) -> None:
        super().__init__(settings, detector, rng)
        self.pretrained = nnx.eval_shape(lambda: ImageTower(nnx.Rngs(0)))

    def __call__(
        self, images: Images, extents: Extents, outputs: DetectorOutputs, train: bool
    ) -> Encoded:
        return self.pretrained(jax.vmap(_stretched)(images, extents)), extents

    def pool(self, encoded: Encoded, boxes: Float[Array, "instances 4"], side: int) -> Regions:
        patches, extent = encoded
        regions = jnp.concatenate([boxes / jnp.tile(extent, 2), jnp.array([[0.0, 0, 1, 1]])])
        vectors = self.pretrained.head(patches, coverage(regions, GRID, GRID))
        vectors *= LENGTH / jnp.linalg.norm(vectors, axis=-1, keepdims=True)
        return Regions(vectors[:-1], vectors[-1])


def _stretched(image: Array, extent: Float[Array, "2"]) -> Float[Array, "side side 3"]:
    """The photo without its padding, as the square that SigLIP was trained on."""
    shape, scale = (SIDE, SIDE, 3), SIDE / extent[::-1]
    return jax.image.scale_and_translate(
        image / 127.5 - 1, shape, (0, 1), scale, np.zeros(2), "linear"
    )
