"""EfficientNet, without its classifier."""

from functools import reduce

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.models.efficientdet.family import Architecture, Stage
from diabolo_jax.models.efficientdet.layers import (
    ConvNorm,
    DepthwiseConv,
    Expansion,
    PointwiseConv,
    StemConv,
)
from diabolo_jax.models.layers import linear
from diabolo_jax.ops.channel_groups import ALL, channel_groups
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.ops.pointwise import gated_pointwise_conv
from diabolo_jax.ops.remat import rematerialisable


class SqueezeExcite(nnx.Module):
    def __init__(self, channels: int, squeezed: int, rng: Generator) -> None:
        self.squeeze, self.excite = linear(channels, squeezed, rng), linear(squeezed, channels, rng)

    def __call__(self, groups: list[Maps]) -> Float[Array, "batch channels"]:
        means = jnp.concatenate([maps.mean((1, 2), jnp.float32) for maps in groups], 1)
        return jax.nn.sigmoid(self.excite(jax.nn.silu(self.squeeze(means))))


class MBConv(nnx.Module):
    """An inverted residual block."""

    remat = False

    def __init__(self, inputs: int, stage: Stage, rng: Generator) -> None:
        wide = inputs * stage.expansion
        self.expand = Expansion(inputs, wide, rng) if wide > inputs else None
        self.depthwise = ConvNorm(
            DepthwiseConv(wide, rng, stage.kernel, stage.stride), wide, silu=True
        )
        self.gate = SqueezeExcite(wide, inputs // 4, rng)
        self.project = ConvNorm(
            PointwiseConv(wide, stage.channels, rng), stage.channels, silu=False
        )

    @rematerialisable
    def __call__(self, maps: Maps, train: bool, survival: Float[Array, " batch"] | None) -> Maps:
        kernel = self.project.convolution.kernel.get_value()
        size = len(self.depthwise.convolution.kernel)
        groups = [ALL] if train or not self.expand else channel_groups(maps, len(kernel), size)
        wide = [self._widen(maps, group, train) for group in groups]
        gates = self.gate(wide)
        parts = [
            gated_pointwise_conv(each, gates[:, group], kernel[group])
            for each, group in zip(wide, groups, strict=True)
        ]
        branch = self.project.norm(reduce(jnp.add, parts), train)
        if branch.shape != maps.shape:
            return branch
        if survival is not None:
            branch *= survival[:, None, None, None].astype(branch.dtype)
        return maps + branch

    def _widen(self, maps: Maps, group: slice, train: bool) -> Maps:
        """The last axis of each of these layers' weights is the wide one."""
        expand, depthwise = layers = self.expand, self.depthwise
        if group != ALL:
            expand, depthwise = jax.tree.map(lambda weights: weights[..., group], layers)
        return depthwise(expand(maps, train) if expand else maps, train)


class EfficientNet(nnx.Module):
    def __init__(self, architecture: Architecture, rng: Generator) -> None:
        channels = architecture.stem
        self.stem = ConvNorm(StemConv(channels, rng), channels, silu=True)
        self.blocks: nnx.List[MBConv] = nnx.List()
        level_ends: list[tuple[int, int]] = [(-1, channels)]
        for stage in architecture.stages:
            for index in range(stage.blocks):
                self.blocks.append(
                    MBConv(channels, stage._replace(stride=1) if index else stage, rng)
                )
                channels = stage.channels
            if stage.stride == 1:
                level_ends.pop()
            level_ends.append((len(self.blocks) - 1, channels))
        self.taps, self.channels = zip(*level_ends[-3:], strict=True)
        self.drop_path = architecture.drop_path

    def __call__(self, images: Maps, train: bool, key: Array | None = None) -> list[Maps]:
        """The features of levels 3, 4 and 5. With a key, residual branches drop out at random."""
        survivals = None if key is None else self._survivals(key, len(images))
        maps, levels = self.stem(images, train), []
        for index, block in enumerate(self.blocks):
            maps = block(maps, train, None if survivals is None else survivals[index])
            if index in self.taps:
                levels.append(maps)
        return levels

    def _survivals(self, key: Array, batch: int) -> Float[Array, "blocks batch"]:
        count = len(self.blocks)
        kept = 1 - self.drop_path * jnp.arange(count)[:, None] / count
        return jax.random.bernoulli(key, kept, (count, batch)) / kept
