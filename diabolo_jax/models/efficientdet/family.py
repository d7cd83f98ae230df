"""The EfficientDet family, as data."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class Stage(NamedTuple):
    """A run of EfficientNet blocks. Only the first changes the resolution."""

    blocks: int
    kernel: int
    stride: int
    expansion: int
    channels: int


@dataclass(frozen=True)
class Architecture:
    """One member of the family."""

    stem: int
    stages: tuple[Stage, ...]
    width: int
    """Channels of the BiFPN and of the heads."""
    bifpn_layers: int
    head_layers: int
    weighted_fusion: bool = True
    anchor_scale: float = 4.0
    drop_path: float = 0.2


B0_STAGES = (
    Stage(1, 3, 1, 1, 16),
    Stage(2, 3, 2, 6, 24),
    Stage(2, 5, 2, 6, 40),
    Stage(3, 3, 2, 6, 80),
    Stage(3, 5, 1, 6, 112),
    Stage(4, 5, 2, 6, 192),
    Stage(1, 3, 1, 6, 320),
)


def _efficientnet(width: float, depth: float) -> tuple[int, tuple[Stage, ...]]:
    """B0's stem and stages, scaled."""

    def widen(channels: int) -> int:
        rounded = int(channels * width + 4) // 8 * 8
        return rounded + 8 * (rounded < 0.9 * channels * width)

    return widen(32), tuple(
        stage._replace(blocks=math.ceil(stage.blocks * depth), channels=widen(stage.channels))
        for stage in B0_STAGES
    )


FAMILY = {
    "d0": Architecture(*_efficientnet(1.0, 1.0), 64, 3, 3),
    "d1": Architecture(*_efficientnet(1.0, 1.1), 88, 4, 3),
    "d2": Architecture(*_efficientnet(1.1, 1.2), 112, 5, 3),
    "d3": Architecture(*_efficientnet(1.2, 1.4), 160, 6, 4),
    "d4": Architecture(*_efficientnet(1.4, 1.8), 224, 7, 4),
    "d5": Architecture(*_efficientnet(1.6, 2.2), 288, 7, 4),
    "d6": Architecture(*_efficientnet(1.8, 2.6), 384, 8, 5, weighted_fusion=False),
    "d7": Architecture(*_efficientnet(1.8, 2.6), 384, 8, 5, weighted_fusion=False, anchor_scale=5),
    "tiny": Architecture(
        stem=16,
        stages=(
            Stage(1, 3, 2, 1, 16),
            Stage(1, 3, 2, 4, 32),
            Stage(1, 3, 2, 4, 48),
            Stage(1, 3, 2, 4, 64),
        ),
        width=48,
        bifpn_layers=1,
        head_layers=1,
        anchor_scale=3.0,
        drop_path=0.0,
    ),
}
