"""The `data` section of a config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from data_pipelines.errors import UserError

Stream = Literal["interactions", "plain", "evaluation"]
"""Training photos with verbs, detection-only images, and photos to score."""
Scenario = Literal[
    "original", "objectness", "rare_first", "non_rare_first", "unseen_object", "unseen_verb"
]
"""The second is H2O's. The last four are HICO-DET's zero-shot splits."""
OWN_PATHS = ("labels", "photos", "taxonomy")


@dataclass(frozen=True)
class DataSettings:
    """Which photos to use, and how to batch them. `docs/configuration.md` describes each key."""

    dataset: str = "vcoco"
    root: str = "data"
    labels: str = ""
    photos: str = ""
    taxonomy: str = ""
    pairs: str = ""
    lexicon: str = ""
    records: str = ""
    eval_split: Literal["test", "val", "all", "auto"] = "test"
    """`all` and `auto` are for own labels. Reading a config turns `auto` into one of the others."""
    split_rule: Literal["balanced", "names", "marked"] = "balanced"
    exhaustive: bool = True
    allow_missing: bool = False
    scenario: Scenario = "original"
    overlap: float = 0.0
    image_size: int = 896
    batch_interactions: int = 24
    batch_coco: int = 24
    max_instances: int = 100
    max_interactions: int = 256
    min_scale: float = 1.0
    max_scale: float = 1.0
    colour_jitter: float = 0.2
    flip: bool = True

    @property
    def root_folder(self) -> Path:
        return Path(self.root).expanduser().absolute()


def batch_sizes(settings: DataSettings) -> dict[Stream, int]:
    """How many images of a training batch come from each stream that gives any."""
    sizes: dict[Stream, int] = {
        "interactions": settings.batch_interactions,
        "plain": settings.batch_coco,
    }
    if min(sizes.values()) < 0 or not any(sizes.values()):
        raise UserError(
            "data.batch_interactions and data.batch_coco must be 0 or more, and not both 0."
        )
    return {stream: size for stream, size in sizes.items() if size}
