"""The paper's H2O model that also detects targets outside COCO's classes, as `other`."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("h2o_d3")
    config.data.scenario = "objectness"
    return config
