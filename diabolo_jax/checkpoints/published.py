"""Fetches published weights into the user's cache."""

from pathlib import Path

import platformdirs

from data_pipelines.errors import UserError
from diabolo_jax.checkpoints import hub

EFFDET_RELEASE = "https://github.com/rwightman/efficientdet-pytorch/releases/download/v0.1"
EFFDET_FILES = {
    "d0": "34-f153e0cf",
    "d1": "40-a30f94af",
    "d2": "43-8107aa99",
    "d3": "47-0b525f35",
    "d4": "49-f56376d9",
    "d5": "51-c79f9be6",
    "d6": "52-4eda3773",
    "d7": "53-6d1d7a95",
}
"""After the dash comes the start of the file's SHA-256."""


def imagenet_repository(detector: str) -> str:
    _check(detector, "imagenet")
    return f"timm/tf_efficientnet_b{min(int(detector[1]), 6)}.ns_jft_in1k"


def fetch_imagenet(repository: str) -> Path:
    try:
        return hub.fetch(hub.SCHEME + repository, "model.safetensors") / "model.safetensors"
    except UserError as error:
        raise UserError(
            f"{error}\nIn place of init=imagenet, start from a file with --config.init=PATH."
        ) from error


def fetch_coco(detector: str) -> Path:
    import pooch

    _check(detector, "coco")
    name = f"tf_efficientdet_{detector}_{EFFDET_FILES[detector]}.pth"
    address = f"{EFFDET_RELEASE}/{name}"
    folder = platformdirs.user_cache_path("diabolo") / "weights"
    cure = "Download it yourself and pass --config.init=PATH, or use --config.init=imagenet."
    pooch.get_logger().setLevel("WARNING")
    try:
        path = Path(pooch.retrieve(address, None, name, folder, progressbar=True))
    except OSError as error:
        raise UserError(f"Cannot fetch {address} for init=coco: {error}\n{cure}") from error
    # Only the start of the hash is published, which pooch cannot check by itself.
    if not pooch.file_hash(str(path)).startswith(EFFDET_FILES[detector].partition("-")[2]):
        path.unlink()
        raise UserError(f"{address} arrived damaged, and was discarded. Try again. {cure}")
    return path


def _check(detector: str, init: str) -> None:
    if detector not in EFFDET_FILES:
        raise UserError(
            f"There are no {init} weights for model.detector={detector}, only for EfficientDet's "
            "d0 to d7. Use --config.init=none, or a model that was trained with this detector."
        )
