"""Region features without weights: the mean of the backbone's feature maps over each box."""

import jax
import jax.numpy as jnp
import numpy as np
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
from diabolo_jax.models.layers import layer_norm
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.settings import ModelSettings

SHADES, COLOUR_STRIDE = 3, 4


class PooledFeatures(RegionFeatures):
    def __init__(self, settings: ModelSettings, detector: ObjectDetector, rng: Generator) -> None:
        super().__init__(settings, detector, rng)
        self.box_channels = sum(detector.channels) + settings.colours * SHADES**3
        self.image_channels = 2 * detector.channels[-1]

    def __call__(
        self, images: Images, extents: Extents, outputs: DetectorOutputs, train: bool
    ) -> list[Maps]:
        return (
            [colour_bins(images), *outputs.backbone] if self.settings.colours else outputs.backbone
        )

    def pool(self, encoded: list[Array], boxes: Float[Array, "instances 4"], side: int) -> Regions:
        in_boxes = [layer_norm(box_means(maps, boxes / side)) for maps in encoded]
        coarsest = encoded[-1].astype(jnp.float32)
        in_image = layer_norm(jnp.stack([coarsest.mean((0, 1)), abs(coarsest).max((0, 1))]))
        return Regions(jnp.concatenate(in_boxes, -1), in_image.ravel())


def box_means(
    maps: Float[Array, "height width channels"], boxes: Float[Array, "instances 4"]
) -> Float[Array, "instances channels"]:
    """Each cell weighs as much as it is inside the box."""
    height, width, channels = maps.shape
    weights = coverage(boxes, height, width).astype(maps.dtype)
    return jnp.matmul(weights, maps.reshape(-1, channels), preferred_element_type=jnp.float32)


def coverage(
    boxes: Float[Array, "instances 4"], height: int, width: int
) -> Float[Array, "instances cells"]:
    """The share of each box that lies in each cell of a grid, whose side is 1."""

    def shares(start: Array, end: Array, cells: int) -> Float[Array, "instances cells"]:
        edges = jnp.arange(cells + 1) / cells
        inside = jnp.diff(jnp.clip(edges, start[:, None], end[:, None]))
        return inside / jnp.maximum(inside.sum(1, keepdims=True), 1e-6)

    left, top, right, bottom = boxes.T
    weights = shares(top, bottom, height)[:, :, None] * shares(left, right, width)[:, None]
    return weights.reshape(len(boxes), -1)


def colour_bins(images: Images) -> Maps:
    """Each pixel, shared among its nearest colours. Their mean over a box is its histogram.

    A pixel counts as much as it is vivid, or a grey background would drown the rest.
    """
    pixels = images[:, ::COLOUR_STRIDE, ::COLOUR_STRIDE] / 255
    shades = jax.nn.relu(1 - abs(pixels[..., None] * (SHADES - 1) - np.arange(SHADES)))
    red, green, blue = jnp.unstack(shades, axis=3)
    bins = red[..., :, None, None] * green[..., None, :, None] * blue[..., None, None, :]
    return bins.reshape(*bins.shape[:3], -1) * jnp.ptp(pixels, -1, keepdims=True)
