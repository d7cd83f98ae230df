"""The detectors and interaction heads that a config can name. `docs/extending.md` adds to them."""

from typing import Any

from data_pipelines.registry import Registry

_EFFICIENTDETS = ("d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7", "tiny")

DETECTORS = Registry[Any](
    "model.detector",
    dict.fromkeys(_EFFICIENTDETS, "diabolo_jax.models.efficientdet.detector:EfficientDet")
    | {"detr": "diabolo_jax.models.detr.detector:Detr"},
)
"""Subclasses of `ObjectDetector`."""

HEADS = Registry[Any](
    "model.pairing",
    {
        "embedding": "diabolo_jax.models.heads.embedding:EmbeddingHead",
        "learned": "diabolo_jax.models.heads.learned:LearnedHead",
    },
)
"""Subclasses of `InteractionHead`."""

FEATURES = Registry[Any](
    "model.features",
    {
        "default": "diabolo_jax.models.pooling:PooledFeatures",
        "siglip": "diabolo_jax.models.siglip.features:SiglipFeatures",
    },
)
"""Subclasses of `RegionFeatures`, unless a head names the only kind that it can read."""
