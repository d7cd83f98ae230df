"""The bidirectional feature pyramid, on levels 3 to 7."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from numpy.random import Generator

from diabolo_jax.models.efficientdet.family import Architecture
from diabolo_jax.models.efficientdet.layers import ConvNorm, PointwiseConv, SeparableConv
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.ops.fusion import Shares, fuse
from diabolo_jax.ops.max_pool import max_pool
from diabolo_jax.ops.remat import rematerialisable

TOP_DOWN = ((3, 4), (2, 5), (1, 6), (0, 7))
BOTTOM_UP = ((1, 7, 8), (2, 6, 9), (3, 5, 10), (4, 11))
WIRING = TOP_DOWN + BOTTOM_UP
"""Each node's inputs. 0 to 4 are the layer's own, finest first; each node appends its output."""
NODE_OF = np.array([node for node, wire in enumerate(WIRING) for _ in wire])


def resample(maps: Maps, height: int) -> Maps:
    """Bring the maps of a neighbouring level to this height."""
    if maps.shape[1] > height:
        return max_pool(maps)
    return maps.repeat(2, 1).repeat(2, 2) if maps.shape[1] < height else maps


def _adapter(inputs: int, width: int, rng: Generator) -> ConvNorm:
    return ConvNorm(PointwiseConv(inputs, width, rng), width, silu=False)


class FusionNode(nnx.Module):
    """Fuses its inputs, of which the first sets the resolution."""

    def __init__(self, channels: list[int], architecture: Architecture, rng: Generator) -> None:
        width = architecture.width
        self.adapters = nnx.List(
            [None if inputs == width else _adapter(inputs, width, rng) for inputs in channels]
        )
        self.weights = (
            nnx.Param(np.ones(len(channels), np.float32)) if architecture.weighted_fusion else None
        )
        self.mix = ConvNorm(SeparableConv(width, rng), width, silu=False)

    def __call__(self, inputs: list[Maps], shares: Shares, train: bool) -> Maps:
        inputs = [
            resample(adapter(maps, train) if adapter else maps, inputs[0].shape[1])
            for adapter, maps in zip(self.adapters, inputs, strict=True)
        ]
        return self.mix(fuse(inputs, shares), train)


class BiFPNLayer(nnx.Module):
    remat = False

    def __init__(self, channels: list[int], architecture: Architecture, rng: Generator) -> None:
        channels = channels + [architecture.width] * len(WIRING)
        self.nodes = nnx.List(
            [FusionNode([channels[index] for index in wire], architecture, rng) for wire in WIRING]
        )

    @rematerialisable
    def __call__(self, levels: list[Maps], train: bool) -> list[Maps]:
        maps = list(levels)
        for node, wire, shares in zip(self.nodes, WIRING, self._shares(), strict=True):
            maps.append(node([maps[index] for index in wire], shares, train))
        return maps[-len(levels) :]

    def _shares(self) -> list[Shares]:
        """Fast normalised fusion, for every node at once. Without weights, a plain sum."""
        learned = [node.weights.get_value() for node in self.nodes if node.weights is not None]
        if not learned:
            return [jnp.ones(len(wire)) for wire in WIRING]
        weights = jax.nn.relu(jnp.concatenate(learned))
        totals = jnp.where(NODE_OF[:, None] == NODE_OF, weights, 0).sum(1)
        return jnp.split(weights / (totals + 1e-4), np.flatnonzero(np.diff(NODE_OF)) + 1)


class BiFPN(nnx.Module):
    def __init__(
        self, channels: tuple[int, ...], architecture: Architecture, rng: Generator
    ) -> None:
        width = architecture.width
        self.to_level_6 = _adapter(channels[-1], width, rng)
        self.layers = nnx.List(
            [
                BiFPNLayer([width] * 5 if index else [*channels, width, width], architecture, rng)
                for index in range(architecture.bifpn_layers)
            ]
        )

    def __call__(self, levels: list[Maps], train: bool) -> list[Maps]:
        level_6 = max_pool(self.to_level_6(levels[-1], train))
        levels = [*levels, level_6, max_pool(level_6)]
        for layer in self.layers:
            levels = layer(levels, train)
        return levels
