"""The paper's ablation on D1: detection and interaction trained jointly, with COCO."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("vcoco_d3")
    config.model.detector = "d1"
    config.data.image_size = 640
    return config
