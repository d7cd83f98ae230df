"""Depthwise convolution, with a fast path for CPUs.

XLA's CPU backend runs a grouped convolution some thirty times slower than the same sum written
as shifted slices, which it fuses into one vectorised loop. Differentiating those slices would
give a padded copy for each tap, so both gradients are written out as such sums too.
"""

import math
from collections.abc import Iterable
from functools import partial, reduce
from itertools import starmap

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from diabolo_jax.ops.dispatch import Kernel, Maps
from diabolo_jax.ops.phases import overlapping_windows

Taps = Float[Array, "size size channels"]

TERMS_PER_SUM = 16
MAX_COPIED = 1 << 21
"""A loop over the kernel's columns compiles sooner, but copies the maps on each turn."""


def _grouped_convolution(maps: Maps, kernel: Taps, stride: int) -> Maps:
    """Convolve each channel with its own kernel, with TensorFlow's SAME padding."""
    return lax.conv_general_dilated(
        maps,
        kernel[:, :, None],
        (stride, stride),
        "SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=maps.shape[-1],
    )


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _shifted_sum(maps: Maps, kernel: Taps, stride: int) -> Maps:
    """The CPU's form. `stride` must divide the height and the width."""
    return _forward(maps, kernel, stride)[0]


def _forward(maps: Maps, kernel: Taps, stride: int) -> tuple[Maps, tuple[Maps, Taps]]:
    margin = len(kernel) - stride
    padded = _pad(maps, [(margin // 2, margin - margin // 2)] * 2)
    return _correlate(padded, kernel, stride), (padded, kernel)


def _backward(stride: int, saved: tuple[Maps, Taps], gradient: Maps) -> tuple[Maps, Taps]:
    padded, kernel = saved
    size, reach = len(kernel), len(kernel) // 2
    bordered = _pad(gradient, [(reach, reach)] * 2)
    return _input_gradient(bordered, kernel, stride), _kernel_gradient(
        bordered, padded, size, stride
    )


_shifted_sum.defvjp(_forward, _backward)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _without_dilation(maps: Maps, kernel: Taps, stride: int) -> Maps:
    """The GPU's form. For the input's gradient, XLA would write out a copy spread with zeros."""
    return _grouped_convolution(maps, kernel, stride)


def _backward_by_phase(stride: int, saved: tuple[Maps, Taps], gradient: Maps) -> tuple[Maps, Taps]:
    maps, kernel = saved
    of_maps, of_kernel = jax.vjp(partial(_grouped_convolution, stride=stride), *saved)[1](gradient)
    if stride == 1:
        return of_maps, of_kernel
    windows = overlapping_windows(kernel.astype(jnp.float32), stride, gradient)
    total = reduce(jnp.add, starmap(jnp.multiply, windows))
    return total.reshape(maps.shape).astype(maps.dtype), of_kernel


_without_dilation.defvjp(
    lambda *inputs: (_without_dilation(*inputs), inputs[:2]), _backward_by_phase
)
depthwise_conv = Kernel(_grouped_convolution, cpu=_shifted_sum, gpu=_without_dilation)


def _pad(maps: Maps, margins: list[tuple[int, int]]) -> Maps:
    # Without the barrier, whatever produced the maps would be computed again for every tap.
    return lax.optimization_barrier(jnp.pad(maps, [(0, 0), *margins, (0, 0)]))


def _window(
    maps: Maps, start: tuple[int, int], size: tuple[int, ...], step: tuple[int, int]
) -> Maps:
    stop = [
        first + (count - 1) * gap + 1 for first, count, gap in zip(start, size, step, strict=True)
    ]
    return lax.slice(maps, (0, *start, 0), (len(maps), *stop, maps.shape[3]), (1, *step, 1))


def _sum_of_products(factors: Iterable[tuple[Array, Array]]) -> Array:
    """With `lax`, as there are thousands of these terms and `jnp` takes longer to trace them."""
    return reduce(lax.add, starmap(lax.mul, factors))


def _tap(kernel: Taps, y: int, x: int) -> Float[Array, "1 1 1 channels"]:
    return lax.slice(kernel, (y, x, 0), (y + 1, x + 1, kernel.shape[2])).reshape(1, 1, 1, -1)


def _correlate(padded: Maps, kernel: Taps, stride: int) -> Maps:
    """Each row of taps has its own sum, or every addition would wait for the one before."""
    size = tuple((length - len(kernel)) // stride + 1 for length in padded.shape[1:3])
    taps, step = range(len(kernel)), (stride, stride)
    rows = [
        _sum_of_products((_window(padded, (y, x), size, step), _tap(kernel, y, x)) for x in taps)
        for y in taps
    ]
    return reduce(lax.add, rows)


def _input_gradient(bordered: Maps, kernel: Taps, stride: int) -> Maps:
    """Each phase of the stride meets only its own taps, so no zeros are multiplied."""
    before, reach = (len(kernel) - stride) // 2, len(kernel) // 2
    batch, height, width, channels = np.subtract(bordered.shape, (0, 2 * reach, 2 * reach, 0))

    def taps(phase: int) -> list[tuple[int, int]]:
        offsets = ((tap, divmod(phase + before - tap, stride)) for tap in range(len(kernel)))
        return [(tap, reach + shift) for tap, (shift, remainder) in offsets if not remainder]

    def at_phase(row: int, column: int) -> Maps:
        return _sum_of_products(
            (_window(bordered, (top, left), (height, width), (1, 1)), _tap(kernel, y, x))
            for y, top in taps(row)
            for x, left in taps(column)
        )

    rows = [jnp.stack([at_phase(y, x) for x in range(stride)], 3) for y in range(stride)]
    return jnp.stack(rows, 2).reshape(batch, height * stride, width * stride, channels)


def _kernel_gradient(bordered: Maps, padded: Maps, size: int, stride: int) -> Taps:
    """XLA fuses products into additions, but not into a reduction: so most of it is unrolled."""
    reach = size // 2
    height, width = (length - 2 * reach for length in bordered.shape[1:3])
    group = math.gcd(width, TERMS_PER_SUM)
    shape = height, width // group

    def column(maps: Maps, x: int) -> Float[Array, "size channels"]:
        gradients = [_window(bordered, (reach, reach + i), shape, (1, group)) for i in range(group)]
        partial_sums = [
            _sum_of_products(
                (_window(maps, (y, x + i * stride), shape, (stride, stride * group)), gradient)
                for i, gradient in enumerate(gradients)
            )
            for y in range(size)
        ]
        return jnp.stack(partial_sums, 3).sum((0, 1, 2))

    def column_of_a_copy(x: Array) -> Float[Array, "size channels"]:
        span = padded.shape[2] - size + 1
        return column(lax.dynamic_slice_in_dim(padded, x, span, 2, allow_negative_indices=False), 0)

    if padded.size > MAX_COPIED:
        return jnp.stack([column(padded, x) for x in range(size)], 1)
    return lax.map(column_of_a_copy, jnp.arange(size)).swapaxes(0, 1)
