"""The `data` section of a config."""

from dataclasses import dataclass
from typing import Literal

Stream = Literal["interactions", "plain", "evaluation"]
"""Training photos with verbs, COCO photos that train detection only, and photos to score."""


@dataclass(frozen=True)
class DataSettings:
    """Which photos to use, and how to batch them. `docs/configuration.md` describes each key."""

    dataset: Literal["vcoco", "h2o", "coco", "drawn", "own"] = "vcoco"
    root: str = "data"
    labels: str = ""
    photos: str = ""
    taxonomy: str = ""
    records: str = ""
    eval_split: Literal["test", "val", "all", "auto"] = "test"
    """`all` and `auto` are for own labels. Reading a config turns `auto` into one of the others."""
    split_rule: Literal["balanced", "names"] = "balanced"
    allow_missing: bool = False
    scenario: Literal["original", "objectness"] = "original"
    image_size: int = 896
    batch_interactions: int = 24
    batch_coco: int = 24
    max_instances: int = 100
    max_interactions: int = 256
    min_scale: float = 1.0
    max_scale: float = 1.0
    colour_jitter: float = 0.2
    flip: bool = True
