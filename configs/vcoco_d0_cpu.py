"""A short recipe for a laptop: D0 from ImageNet weights, on small photos."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.init = "imagenet"
    config.model.detector = "d0"
    config.data.image_size = 256
    config.data.batch_interactions = 6
    config.data.batch_coco = 2
    config.data.max_instances = 32
    config.data.max_interactions = 64
    config.data.min_scale = 0.75
    config.data.max_scale = 1.25
    config.loss.verb_anchors = "all"
    config.loss.active = 3.0
    config.loss.passive = 3.0
    config.train.steps = 2800
    config.train.optimiser = "adamw"
    config.train.learning_rate = 2e-3
    config.train.backbone_rate_factor = 0.2
    config.train.weight_decay = 0.05
    config.train.schedule = "cosine"
    config.train.warmup_steps = 100
    return config
