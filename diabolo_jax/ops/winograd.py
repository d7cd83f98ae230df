"""The 3 x 3 convolution. Winograd's F(4 x 4, 3 x 3) takes a quarter of the multiplications."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from diabolo_jax.ops.dispatch import Kernel, Maps

# The transforms of a tile, of the kernel and of their product (Lavin and Gray, 2016).
OF_TILE = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
OF_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OF_PRODUCT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
TILE = 4
WIDEST = 256


def _plain(maps: Maps, kernel: Float[Array, "3 3 inputs outputs"]) -> Maps:
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(maps, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _winograd(maps: Maps, kernel: Float[Array, "3 3 inputs outputs"]) -> Maps:
    batch, height, width, channels = maps.shape
    if maps.dtype != jnp.float32 or height % TILE or width % TILE or channels > WIDEST:
        return _plain(maps, kernel)
    padded = lax.optimization_barrier(jnp.pad(maps, ((0, 0), (1, 1), (1, 1), (0, 0))))
    tiles = jnp.stack([padded[:, y : y + height : TILE, x : x + width : TILE] for y, x in np.ndindex(6, 6)])
    tiles = _both_ways(OF_TILE) @ tiles.reshape(36, -1)
    kernel = _both_ways(OF_KERNEL) @ kernel.reshape(9, -1)
    products = tiles.reshape(36, -1, channels) @ kernel.reshape(36, channels, -1)
    outputs = _both_ways(OF_PRODUCT) @ products.reshape(36, -1)
    outputs = outputs.reshape(TILE, TILE, batch, height // TILE, width // TILE, -1)
    return outputs.transpose(2, 3, 0, 4, 1, 5).reshape(batch, height, width, -1)


def _both_ways(transform: np.ndarray) -> np.ndarray:
    return np.kron(transform, transform).astype(np.float32)


conv_3x3 = Kernel(_plain, cpu=_winograd)
