"""The transpose of a strided window, as a few shifted terms that fuse into whatever reads them."""

from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Shaped

Phased = Shaped[Array, "#batch #height #stride #width #stride #channels"]
"""An input position is an output position and a phase within the stride, on each axis."""


def overlapping_windows(
    taps: Shaped[Array, "size size #channels"], stride: int, *outputs: Array
) -> Iterator[tuple[Phased, ...]]:
    """For each window that an input can lie in: its tap there, and that window's outputs.

    The windows have SAME padding. Taps and outputs that do not exist are 0.
    """
    size, (_, height, width, _) = len(taps), outputs[0].shape
    before = (size - stride) // 2
    lead = -before % stride
    steps, ahead = -(-(lead + size) // stride), (before + lead) // stride
    margins, border = (lead, steps * stride - lead - size), (steps - 1 - ahead, ahead)
    taps = jnp.pad(taps, (margins, margins, (0, 0))).reshape(steps, stride, steps, stride, -1)
    bordered = [jnp.pad(each, ((0, 0), border, border, (0, 0))) for each in outputs]
    for y, x in np.ndindex(steps, steps):
        windows = (each[:, y : y + height, None, x : x + width, None] for each in bordered)
        yield taps[-1 - y, :, -1 - x, None], *windows
