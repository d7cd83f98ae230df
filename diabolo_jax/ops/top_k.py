"""The largest few of an array's values."""

import jax
from jax import Array
from jaxtyping import Float, Int


def top_k(
    values: Float[Array, "*rows values"], count: int
) -> tuple[Float[Array, "*rows count"], Int[Array, "*rows count"]]:
    """Exactly `lax.top_k`, for which XLA would gather every image's values on every device."""
    return jax.lax.approx_max_k(values, count, recall_target=1.0)
