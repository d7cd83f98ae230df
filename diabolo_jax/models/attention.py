"""Multi-head attention, as the two pretrained transformers have it."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float

Tokens = Float[Array, "batch tokens width"]


class Attention(nnx.Module):
    def __init__(self, width: int, heads: int, rngs: nnx.Rngs) -> None:
        self.heads = heads
        self.q_proj = nnx.Linear(width, width, rngs=rngs)
        self.k_proj = nnx.Linear(width, width, rngs=rngs)
        self.v_proj = nnx.Linear(width, width, rngs=rngs)
        self.out_proj = nnx.Linear(width, width, rngs=rngs)

    def __call__(
        self,
        query: Tokens,
        key: Tokens,
        value: Tokens,
        mask: Bool[Array, "batch keys"] | None = None,
    ) -> Tokens:
        query, key, value = (
            each.reshape(*each.shape[:2], self.heads, -1).swapaxes(1, 2)
            for each in (self.q_proj(query), self.k_proj(key), self.v_proj(value))
        )
        logits = jnp.matmul(
            query * query.shape[-1] ** -0.5, key.mT, preferred_element_type="float32"
        )
        if mask is not None:
            logits = jnp.where(mask[:, None, None], logits, -1e30)
        attended = (jax.nn.softmax(logits).astype(value.dtype) @ value).swapaxes(1, 2)
        return self.out_proj(attended.reshape(*attended.shape[:2], -1))
