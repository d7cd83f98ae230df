"""The image and text towers, base size. Their outputs lie in one space."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float

from diabolo_jax.models.attention import Attention, Tokens

WIDTH, HEADS, HIDDEN, LAYERS = 768, 12, 3072, 12
SIDE, PATCH = 224, 16
GRID = SIDE // PATCH
TEXT_TOKENS = 64


def _norm(rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(WIDTH, epsilon=1e-6, use_fast_variance=False, rngs=rngs)


class Mlp(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.fc1 = nnx.Linear(WIDTH, HIDDEN, rngs=rngs)
        self.fc2 = nnx.Linear(HIDDEN, WIDTH, rngs=rngs)

    def __call__(self, tokens: Array) -> Array:
        return self.fc2(jax.nn.gelu(self.fc1(tokens)))


class Layer(nnx.Module):
    """Pre-norm."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.layer_norm1, self.self_attn = _norm(rngs), Attention(WIDTH, HEADS, rngs)
        self.layer_norm2, self.mlp = _norm(rngs), Mlp(rngs)

    def __call__(self, tokens: Tokens) -> Tokens:
        normed = self.layer_norm1(tokens)
        tokens += self.self_attn(normed, normed, normed)
        return tokens + self.mlp(self.layer_norm2(tokens))


class Encoder(nnx.Module):
    def __init__(self, length: int, rngs: nnx.Rngs) -> None:
        self.positions, self.norm = nnx.Param(jnp.zeros((length, WIDTH))), _norm(rngs)
        self.layers = nnx.List([Layer(rngs) for _ in range(LAYERS)])

    def __call__(self, tokens: Tokens) -> Tokens:
        tokens += self.positions[...]
        for layer in self.layers:
            tokens = layer(tokens)
        return self.norm(tokens)


class AttentionPool(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.probe, self.attention = nnx.Param(jnp.zeros(WIDTH)), Attention(WIDTH, HEADS, rngs)
        self.layernorm, self.mlp = _norm(rngs), Mlp(rngs)

    def __call__(
        self, patches: Float[Array, "patches width"], coverage: Float[Array, "regions patches"]
    ) -> Float[Array, "regions width"]:
        """Each patch's attention is scaled by its coverage. All 1s give the image's vector."""
        query = self.attention.q_proj(self.probe[...]).reshape(HEADS, -1)
        keys = self.attention.k_proj(patches).reshape(len(patches), HEADS, -1)
        values = self.attention.v_proj(patches).reshape(keys.shape).swapaxes(0, 1)
        logits = (keys * query).sum(-1, dtype=jnp.float32).T * query.shape[-1] ** -0.5
        weights = jax.nn.softmax(logits[:, None] + jnp.log(jnp.maximum(coverage, 1e-30)))
        attended = (weights.astype(values.dtype) @ values).swapaxes(0, 1)
        pooled = self.attention.out_proj(attended.reshape(len(coverage), -1))
        return pooled + self.mlp(self.layernorm(pooled))


class ImageTower(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.patch_embedding = nnx.Linear(PATCH * PATCH * 3, WIDTH, rngs=rngs)
        self.encoder, self.head = Encoder(GRID * GRID, rngs), AttentionPool(rngs)

    def __call__(self, images: Float[Array, "batch side side 3"]) -> Tokens:
        """The patches' features, which `head` pools. Pixels run from -1 to 1."""
        patches = images.reshape(-1, GRID, PATCH, GRID, PATCH * 3).swapaxes(2, 3)
        return self.encoder(self.patch_embedding(patches.reshape(len(images), GRID * GRID, -1)))


class TextTower(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.encoder, self.head = Encoder(TEXT_TOKENS, rngs), nnx.Linear(WIDTH, WIDTH, rngs=rngs)

    def __call__(self, embedded: Tokens) -> Float[Array, "batch width"]:
        """It takes the tokens' embeddings, so that their table of 0.8 GB can stay on disk."""
        return self.head(self.encoder(embedded)[:, -1])
