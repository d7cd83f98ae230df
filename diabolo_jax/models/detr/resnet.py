"""ResNet-50, with its frozen batch norms folded into the convolutions."""

from typing import Any

import jax
from flax import nnx

from diabolo_jax.ops.dispatch import Maps

STAGES = ((3, 64), (4, 128), (6, 256), (3, 512))
"""The blocks of each, and their inner width."""


class Conv(nnx.Conv):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, outputs, (size, size), stride, padding=size // 2, rngs=rngs)

    def __call__(self, inputs: Maps, out_sharding: Any = None) -> Maps:
        """On a CPU, a matrix product is faster than the same 1 x 1 convolution."""
        if len(self.kernel) > 1 or self.bias is None:
            return super().__call__(inputs, out_sharding)
        return inputs[:, :: self.strides, :: self.strides] @ self.kernel[0, 0] + self.bias[...]


class Bottleneck(nnx.Module):
    def __init__(self, inputs: int, width: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv1 = Conv(inputs, width, 1, 1, rngs)
        self.conv2 = Conv(width, width, 3, stride, rngs)
        self.conv3 = Conv(width, 4 * width, 1, 1, rngs)
        self.downsample = Conv(inputs, 4 * width, 1, stride, rngs) if inputs != 4 * width else None

    def __call__(self, maps: Maps) -> Maps:
        branch = self.conv3(jax.nn.relu(self.conv2(jax.nn.relu(self.conv1(maps)))))
        return jax.nn.relu(branch + (self.downsample(maps) if self.downsample else maps))


class ResNet(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv1, self.channels = Conv(3, 64, 7, 2, rngs), 64
        self.blocks: nnx.List[Bottleneck] = nnx.List()
        for stage, (blocks, width) in enumerate(STAGES):
            for block in range(blocks):
                self.blocks.append(
                    Bottleneck(self.channels, width, 2 if stage and not block else 1, rngs)
                )
                self.channels = 4 * width

    def __call__(self, images: Maps) -> Maps:
        maps = nnx.max_pool(jax.nn.relu(self.conv1(images)), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block in self.blocks:
            maps = block(maps)
        return maps
