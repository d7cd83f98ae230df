"""The largest few thousand of a matrix's millions of cells, without sorting the rest."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from diabolo_jax.ops.dispatch import Kernel
from diabolo_jax.ops.top_k import top_k

GROUP = 6

Matrix = Float[Array, "rows columns"]
Values = Float[Array, " values"]
Places = Int[Array, " places"]


def _by_rows(matrix: Matrix, count: int) -> Places:
    """Their places in the flattened matrix, largest first. They lie in the best `count` rows."""
    _, rows = top_k(matrix.max(1), min(count, len(matrix)))
    row, column = jnp.divmod(top_k(matrix[rows].ravel(), count)[1], matrix.shape[1])
    return rows[row] * matrix.shape[1] + column


def _by_groups(matrix: Matrix, count: int) -> Places:
    """A CPU's `top_k` keeps a heap, which is slow for thousands. So it is used once, at the end."""
    values = matrix.ravel().astype(jnp.float32)
    places = _shortlist(values, count)
    return places[top_k(values[places], count)[1]]


def _shortlist(values: Values, count: int) -> Places:
    """The members of the `count` groups with the largest maxima, and any that are in no group."""
    groups = len(values) // GROUP
    if groups <= count:
        return jnp.arange(len(values))
    members = jnp.split(values[: groups * GROUP], GROUP)
    maxima = reduce(jnp.maximum, members)
    listed = _shortlist(maxima, count)
    best = listed[_unsorted_top(maxima[listed], count)]
    grouped = best + groups * np.arange(GROUP)[:, None]
    return jnp.append(grouped, np.arange(groups * GROUP, len(values)))


def _unsorted_top(values: Values, count: int) -> Places:
    """Finds the least of them bit by bit, by counting. Of those tied with it, the first get in."""
    bits = values.view(jnp.int32)
    keys = jnp.where(bits < 0, bits ^ np.iinfo(np.int32).max, bits)  # In the order of the floats.

    def with_bit(least: Array, bit: Array) -> tuple[Array, None]:
        enough = (keys >= least + bit).sum(dtype=jnp.float32) >= count
        return jnp.where(enough, least + bit, least), None

    powers = jnp.int32(1) << jnp.arange(32, dtype=jnp.int32)[::-1]
    least, _ = lax.scan(with_bit, powers[0], powers)  # The sign's bit, added to itself, is 0.
    above, tied = (keys > least).cumsum(), (keys == least).cumsum()
    taken = above + jnp.minimum(tied, count - above[-1])
    return jnp.searchsorted(taken, np.arange(count), side="right")


top_cells = Kernel(_by_rows, cpu=_by_groups, portable=True)
