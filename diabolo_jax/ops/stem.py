"""The first convolution, 3 x 3 with stride 2, on the image's three channels."""

from functools import reduce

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


@jax.custom_vjp
def _shifted_sum(images: Maps, kernel: Float[Array, "3 3 3 channels"]) -> Maps:
    """Each row of taps has its own sum, or every addition would wait for the one before."""
    terms = list(map(jnp.multiply, _shifts(images), kernel.reshape(27, -1)))
    return reduce(jnp.add, (reduce(jnp.add, terms[first : first + 9]) for first in (0, 9, 18)))


def _backward(saved: tuple[Maps, Array], gradient: Maps) -> tuple[Maps, Array]:
    """With the shifts as rows, the product needs neither operand transposed."""
    images, kernel = saved
    rows = jax.lax.optimization_barrier(jnp.stack(_shifts(images)).reshape(27, -1))
    of_kernel = rows @ gradient.reshape(-1, gradient.shape[-1])
    return jax.vjp(_plain, *saved)[1](gradient)[0], of_kernel.reshape(kernel.shape)


_shifted_sum.defvjp(lambda *inputs: (_shifted_sum(*inputs), inputs), _backward)
stem_conv = Kernel(_plain, cpu=_shifted_sum)
