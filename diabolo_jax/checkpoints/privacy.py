"""Takes out of a model's metadata what would tell on the machine that trained the model."""

import re
from dataclasses import fields, replace
from typing import Any

from data_pipelines.settings import DataSettings
from diabolo_jax.checkpoints import hub
from diabolo_jax.checkpoints.metadata import GENERATIONS, Metadata
from diabolo_jax.settings import Settings

PATHS: dict[str, Any] = {
    field.name: field.default
    for field in fields(DataSettings)
    if field.type is str and field.name != "dataset"
}
"""Each `data` key that takes free text, and its default. A dataset's name is a registered word."""
PUBLIC_INITS = ("none", "imagenet", "coco")
SHIPPED = "pretrained"
EARLIER_MODEL = re.compile(r"(?P<model>.*), (?P<training>trained for \d+ steps on [\w ]+)", re.S)


def for_publishing(metadata: Metadata, step: int) -> Metadata:
    from diabolo_jax.checkpoints.recall import learned_by  # Opening an export needs no readers.

    learned = learned_by(metadata)
    return replace(
        metadata,
        settings=without_paths(metadata.settings),
        origin=GENERATIONS.join(map(_public_origin, metadata.origin.split(GENERATIONS))),
        fingerprints={},
        learned=replace(learned, groups=b"") if learned.photos else None,
        exported_step=step,
    )


def without_paths(settings: Settings) -> Settings:
    def public(name: str) -> str:
        is_public = name in ("", SHIPPED, *PUBLIC_INITS) or hub.ADDRESS.fullmatch(name)
        return name if is_public else "local"

    return replace(
        settings,
        init=public(settings.init),
        detector=public(settings.detector),
        data=replace(settings.data, allow_missing=False, **PATHS),
    )


def _public_origin(origin: str) -> str:
    """Only wording that is known to be harmless is kept."""
    if earlier := EARLIER_MODEL.fullmatch(origin):
        is_public = earlier["model"] == SHIPPED or hub.ADDRESS.fullmatch(earlier["model"])
        name = earlier["model"] if is_public else "an earlier model"
        return f"{name}, {earlier['training']}"
    return origin if origin.partition(": ")[0] in PUBLIC_INITS else "a file of effdet weights"
