"""Everything that a config sets, typed. `docs/configuration.md` describes each key."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from data_pipelines.errors import UserError
from data_pipelines.settings import DataSettings

if TYPE_CHECKING:
    from data_pipelines.taxonomy import Taxonomy

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True)
class ModelSettings:
    detector: str = "d3"
    pairing: str = "embedding"
    features: str = "default"
    embedding_size: int = 8
    anchors_per_instance: int = 8
    dropout: float = 0.4
    appearance_dropout: float = 0.0
    colours: bool = False

    @property
    def is_pretrained(self) -> bool:
        """Whether only its head has weights of its own, and so trains on cached features."""
        return self.features == "siglip"


@dataclass(frozen=True)
class LossSettings:
    verb_anchors: Literal["interacting", "all"] = "interacting"
    detection: float = 1.0
    active: float = 1.0
    passive: float = 1.0
    presence: float = 1.0
    pull: float = 1.0
    push: float = 1.0
    interacting_weight: float = 10.0
    sigma: float = 2.0
    layout: float = 1.0
    appearance: float = 0.2
    pairs: float = 1.0
    lexicon: float = 0.0


@dataclass(frozen=True)
class TrainSettings:
    steps: int = 15_000
    optimiser: Literal["sgd", "adamw"] = "sgd"
    learning_rate: float = 0.016
    backbone_rate_factor: float = 1.0
    schedule: Literal["step", "cosine"] = "step"
    warmup_steps: int = 500
    drop_step: int = 10_000
    weight_decay: float = 4e-5
    freeze: bool = False
    folds: int = 0
    accumulate: int = 1
    remat: bool = False
    precision: Precision = "auto"
    log_every: int = 20
    eval_every: int = 0
    checkpoint_every: int = 500
    profile: bool = False


@dataclass(frozen=True)
class PredictSettings:
    candidates: int = 5000
    nms_iou: float = 0.5
    max_instances: int = 100
    max_targets: int = 5
    appearance: float = 0.75
    verb_slope: float = 1.0
    verb_offset: float = 0.0
    triplet_slope: float = 1.0
    triplet_offset: float = 0.0

    def calibrated_as(self, other: "PredictSettings") -> "PredictSettings":
        names = ("verb_slope", "verb_offset", "triplet_slope", "triplet_offset")
        return replace(self, **{name: getattr(other, name) for name in names})


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    init: str = "coco"
    detector: str = ""
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    train: TrainSettings = TrainSettings()
    predict: PredictSettings = PredictSettings()


@dataclass(frozen=True)
class Thresholds:
    """The three kinds of score differ in scale, so each has its own."""

    instances: float = 0.3
    verbs: float = 0.3
    """For verbs without roles, which have only an agent score."""
    triplets: float = 0.5
    target_share: float = 1.0
    """Of `instances`, which is all that the target of a passing triplet needs."""
    by_verb: dict[str, float] = field(default_factory=dict, hash=False, repr=False)
    """A verb's own, in place of `verbs` or `triplets`."""

    @property
    def levels(self) -> tuple[float, ...]:
        return self.instances, self.verbs, self.triplets, self.target_share, *self.by_verb.values()

    def for_verbs(self, taxonomy: "Taxonomy") -> list[float]:
        return [
            self.by_verb.get(verb.name, self.triplets if verb.roles else self.verbs)
            for verb in taxonomy.verbs
        ]

    def for_given_boxes(self) -> "Thresholds":
        """A calibrated model's scores already weigh each box's, on whatever detector's scale."""
        least = min(self.instances, Thresholds.instances)
        return replace(self, instances=least) if self.by_verb else self

    def uncalibrated(self, settings: PredictSettings) -> "Thresholds":
        """The common ones, for scores without the settings' slopes and offsets."""

        def undone(level: float, slope: float, offset: float) -> float:
            odds = (level / max(1 - level, 1e-9) / math.exp(offset)) ** (1 / slope)
            return odds / (1 + odds)

        verbs = undone(self.verbs, settings.verb_slope, settings.verb_offset)
        triplets = undone(self.triplets, settings.triplet_slope, settings.triplet_offset)
        return replace(self, verbs=verbs, triplets=triplets, by_verb={})

    @classmethod
    def all_at(cls, threshold: float) -> "Thresholds":
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold must be from 0 to 1, not {threshold:g}.")
        return cls(threshold, threshold, threshold)


RANGES = {
    "data.image_size": range(128, 4097, 128),
    "model.embedding_size": range(1, 257),
    "model.anchors_per_instance": range(1, 46),
    "predict.candidates": range(1, 1_000_001),
    "predict.max_instances": range(1, 1001),
    "predict.max_targets": range(1, 1002),
}
"""Metadata may come from a stranger, and these keys decide how much memory it takes."""


def out_of_range(key: str, value: object) -> str | None:
    if (allowed := RANGES.get(key)) is None or value in allowed:
        return None
    kind = f"a multiple of {allowed.step} " if allowed.step > 1 else ""
    return f"{key} must be {kind}from {allowed[0]} to {allowed[-1]}, not {value}"


def flatten(nested: dict[str, Any]) -> dict[str, Any]:
    """Every value of a config by its dotted key."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        is_section = isinstance(value, dict)
        flat |= (
            {f"{name}.{key}": item for key, item in value.items()} if is_section else {name: value}
        )
    return flat
