"""The public networks that a model may stand on. Their weights are fetched, and never saved."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.checkpoints import hub, transformers
from diabolo_jax.settings import ModelSettings

FILE = "model.safetensors"


class Network(NamedTuple):
    address: str
    gigabytes: float
    read: Callable[[Path], dict[str, np.ndarray]]


DETR = Network(
    "hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    0.17,
    transformers.read_detr,
)
SIGLIP = Network(
    "hf://google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    1.5,
    transformers.read_image_tower,
)


def networks(settings: ModelSettings) -> dict[str, Network]:
    """By the part of the model that each one is."""
    used = {
        "detector": settings.detector == "detr" and DETR,
        "features": settings.features == "siglip" and SIGLIP,
    }
    return {part: network for part, network in used.items() if network}


def addresses(settings: ModelSettings) -> dict[str, str]:
    return {part: network.address for part, network in networks(settings).items()}


def pretrained_weights(settings: ModelSettings) -> dict[str, np.ndarray]:
    used = networks(settings)
    paths = fetch(*used.values())
    return {
        f"{part}/pretrained/{name}": tensor
        for (part, network), path in zip(used.items(), paths, strict=True)
        for name, tensor in network.read(path).items()
    }


def pooling_weights() -> dict[str, np.ndarray]:
    """All that is needed of them once a photo is encoded."""
    tensors = transformers.read_image_tower(fetch(SIGLIP)[0], part="head.")
    return {f"features/pretrained/{name}": tensor for name, tensor in tensors.items()}


def unfindable(settings: ModelSettings, taxonomy: Taxonomy) -> list[str]:
    """DETR finds only the classes that are named as COCO's are."""
    names = taxonomy.classes if settings.detector == "detr" else ()
    return [name for name in names if name.casefold() not in COCO_CLASSES.values()]


def fetch(*wanted: Network) -> list[Path]:
    """Says first what is not in Hugging Face's cache. What is there needs no network."""
    if absent := [each for each in wanted if not hub.is_cached(each.address, FILE)]:
        listed = "".join(f"\n  {each.address} ({each.gigabytes} GB)" for each in absent)
        print(f"Fetching once from Hugging Face, under Apache 2.0:{listed}", file=sys.stderr)
    return [hub.fetch(each.address, FILE) / FILE for each in wanted]
