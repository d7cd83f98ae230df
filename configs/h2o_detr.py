"""The learned head on H2O, over frozen DETR and SigLIP 2."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("vcoco_detr")
    config.data.dataset = "h2o"
    config.data.max_instances = 48
    config.data.max_interactions = 256
    config.train.steps = 20_000
    return config
