"""The paper's ablation on D1: only the interaction branch learns."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("vcoco_d1_alone")
    config.train.freeze = True
    return config
