"""The paper's V-COCO model: D3 from COCO weights, trained jointly with COCO."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.dataset = "vcoco"
    return config
