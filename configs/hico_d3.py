"""The paper's model on HICO-DET: D3 from COCO weights, trained jointly with COCO."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.dataset = "hico"
    config.train.steps = 60_000
    config.predict.max_instances = 50
    return config
