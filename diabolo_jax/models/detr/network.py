"""A backbone, an encoder, and a decoder that gives a class and a box for each query."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float

from diabolo_jax.models.attention import Attention, Tokens
from diabolo_jax.models.detr.resnet import Conv, ResNet
from diabolo_jax.ops.dispatch import Maps

WIDTH, HEADS, HIDDEN, LAYERS, QUERIES = 256, 8, 2048, 6, 100
STRIDE = 32
LABELS = 92
"""COCO's class ids, and last "no object"."""


def _norm(rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(WIDTH, epsilon=1e-5, rngs=rngs)


class Layer(nnx.Module):
    """Post-norm. A decoder's also attends to the encoder's output."""

    def __init__(self, decodes: bool, rngs: nnx.Rngs) -> None:
        self.self_attn, self.self_attn_layer_norm = Attention(WIDTH, HEADS, rngs), _norm(rngs)
        if decodes:
            self.encoder_attn = Attention(WIDTH, HEADS, rngs)
            self.encoder_attn_layer_norm = _norm(rngs)
        self.fc1 = nnx.Linear(WIDTH, HIDDEN, rngs=rngs)
        self.fc2 = nnx.Linear(HIDDEN, WIDTH, rngs=rngs)
        self.final_layer_norm = _norm(rngs)

    def __call__(
        self, tokens: Tokens, positions: Array, mask: Array | None, memory: tuple | None = None
    ) -> Tokens:
        placed = tokens + positions
        tokens = self.self_attn_layer_norm(tokens + self.self_attn(placed, placed, tokens, mask))
        if memory:
            attended = self.encoder_attn(tokens + positions, *memory)
            tokens = self.encoder_attn_layer_norm(tokens + attended)
        return self.final_layer_norm(tokens + self.fc2(jax.nn.relu(self.fc1(tokens))))


class DetrNetwork(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.backbone = ResNet(rngs)
        self.input_projection = Conv(self.backbone.channels, WIDTH, 1, 1, rngs)
        self.encoder = nnx.List([Layer(False, rngs) for _ in range(LAYERS)])
        self.decoder = nnx.List([Layer(True, rngs) for _ in range(LAYERS)])
        self.queries, self.layernorm = nnx.Param(jnp.zeros((QUERIES, WIDTH))), _norm(rngs)
        self.classifier = nnx.Linear(WIDTH, LABELS, rngs=rngs)
        self.box_layers = nnx.List([nnx.Linear(WIDTH, n, rngs=rngs) for n in (WIDTH, WIDTH, 4)])

    def __call__(
        self, images: Maps, extents: Float[Array, "batch 2"]
    ) -> tuple[Float[Array, "batch queries labels"], Float[Array, "batch queries 4"]]:
        """Logits, and each box's centre and size as shares of the extent."""
        maps = self.input_projection(self.backbone(images))
        batch, height, width, _ = maps.shape
        columns, rows = (
            STRIDE * jnp.arange(n) < extents[:, [i]] for i, n in enumerate((width, height))
        )
        inside = rows[:, :, None] & columns[:, None]
        tokens, mask = maps.reshape(batch, -1, WIDTH), inside.reshape(batch, -1)
        positions = sine_positions(inside).reshape(tokens.shape).astype(tokens.dtype)
        for layer in self.encoder:
            tokens = layer(tokens, positions, mask)

        memory = tokens + positions, tokens, mask
        tokens = jnp.zeros_like(tokens, shape=(batch, QUERIES, WIDTH))
        for layer in self.decoder:
            tokens = layer(tokens, self.queries[...], None, memory)
        boxes = tokens = self.layernorm(tokens).astype(jnp.float32)
        for hidden in self.box_layers[:-1]:
            boxes = jax.nn.relu(hidden(boxes))
        return self.classifier(tokens), jax.nn.sigmoid(self.box_layers[-1](boxes))


def sine_positions(inside: Bool[Array, "batch height width"]) -> Maps:
    frequencies = 10_000 ** -(np.arange(WIDTH // 4, dtype=np.float32) / (WIDTH // 4))
    waves = []
    for axis in (1, 2):
        places = inside.cumsum(axis) / (inside.sum(axis, keepdims=True) + 1e-6)
        angles = 2 * np.pi * places[..., None] * frequencies
        waves.append(jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1).reshape(*inside.shape, -1))
    return jnp.concatenate(waves, -1)
