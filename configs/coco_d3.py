"""A detector that never saw V-COCO's photos, to use as `init` in place of the published one."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.init = "imagenet"
    config.data.dataset = "coco"
    config.data.batch_interactions = 0
    config.data.batch_coco = 128
    config.data.min_scale = 0.1
    config.data.max_scale = 2.0
    config.train.steps = 250_000
    config.train.learning_rate = 0.16
    config.train.schedule = "cosine"
    config.train.warmup_steps = 1000
    config.train.checkpoint_every = 2000
    return config
