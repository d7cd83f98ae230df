"""The first convolution, 3 x 3 with stride 2, on the image's three channels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from diabolo_jax.ops.dispatch import Kernel, Maps


def _plain(images: Maps, kernel: Float[Array, "3 3 3 channels"]) -> Maps:
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(images, kernel, (2, 2), "SAME", dimension_numbers=layout)


def _shifts(images: Maps) -> list[Maps]:
    """The 27 numbers that each output sees, in the kernel's order."""
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)))
    return [
        padded[:, y : y + height : 2, x : x + width : 2, channel, None]
        for y, x, channel in np.ndindex(3, 3, 3)
    ]


@jax.custom_jvp
def _shifted_sum(images: Maps, kernel: Float[Array, "3 3 3 channels"]) -> Maps:
    terms = map(jnp.multiply, _shifts(images), kernel.reshape(27, -1))
    return sum(terms, jnp.zeros((), images.dtype))


_shifted_sum.defjvps(
    lambda change, _, images, kernel: _plain(change, kernel),
    lambda change, _, images, kernel: jnp.concatenate(_shifts(images), -1) @ change.reshape(27, -1),
)
stem_conv = Kernel(_plain, cpu=_shifted_sum)
