"""Which of an MBConv's wide channels are computed together, outside training."""

from diabolo_jax.devices import traced_platform
from diabolo_jax.ops.dispatch import Maps

ALL = slice(None)
LARGE_MAP = 4096
"""Positions."""
ON_LARGE_MAPS, ON_SMALL_MAPS = 64, 192


def channel_groups(maps: Maps, channels: int, kernel_size: int) -> list[slice]:
    """A CPU takes a few at a time, so that the rows which a kernel spans stay in its cache."""
    is_large = maps.shape[1] * maps.shape[2] >= LARGE_MAP
    size = ON_LARGE_MAPS if is_large else ON_SMALL_MAPS
    if traced_platform() != "cpu" or channels <= size or not (is_large or kernel_size > 3):
        return [ALL]
    return [slice(first, first + size) for first in range(0, channels, size)]
