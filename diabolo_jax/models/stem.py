"""The first convolution, 3 x 3 with stride 2, on the image's three channels."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.models.depthwise import Maps
from diabolo_jax.models.layers import random_kernel

Kernel = Float[Array, "3 3 3 channels"]


class Stem(nnx.Module):
    def __init__(self, channels: int, rng: Generator) -> None:
        self.kernel = random_kernel((3, 3, 3, channels), 27**-0.5, rng)

    def __call__(self, images: Maps) -> Maps:
        kernel = self.kernel.get_value().astype(images.dtype)
        return lax.platform_dependent(images, kernel, cpu=shifted_sum, default=convolution)


def convolution(images: Maps, kernel: Kernel) -> Maps:
    """The plain form."""
    return lax.conv_general_dilated(
        images, kernel, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@jax.custom_jvp
def shifted_sum(images: Maps, kernel: Kernel) -> Maps:
    """With so few input channels, this is five times as fast on a CPU."""
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)))
    terms = (
        padded[:, y : y + height : 2, x : x + width : 2, channel, None] * kernel[y, x, channel]
        for y, x, channel in np.ndindex(3, 3, 3)
    )
    return sum(terms, jnp.zeros((), images.dtype))


shifted_sum.defjvps(
    lambda change, _, images, kernel: convolution(change, kernel),
    lambda change, _, images, kernel: convolution(images, change),
)
