"""The paper's H2O model, in the Original scenario: D3 from COCO weights, 24 + 24 images."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.dataset = "h2o"
    return config
