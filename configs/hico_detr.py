"""The learned head on HICO-DET, over frozen DETR and SigLIP 2."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("vcoco_detr")
    config.data.dataset = "hico"
    config.train.steps = 40_000
    config.train.weight_decay = 0.05
    config.train.folds = 0
    config.predict.max_instances = 50
    return config
