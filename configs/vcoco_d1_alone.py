"""The paper's ablation on D1: the whole network trained on V-COCO only."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("vcoco_d1")
    config.data.batch_coco = 0
    return config
