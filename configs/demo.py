"""A tiny model on drawn scenes: minutes on a laptop, with nothing to download."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.init = "none"
    config.model.detector = "tiny"
    config.model.pairing = "learned"
    config.model.dropout = 0.0
    config.model.colours = True
    config.data.dataset = "drawn"
    config.data.overlap = 0.25
    config.data.image_size = 128
    config.data.batch_interactions = 14
    config.data.batch_coco = 2
    config.data.max_instances = 12
    config.data.max_interactions = 16
    config.data.colour_jitter = 0.05
    config.loss.verb_anchors = "all"
    config.loss.push = 4.0
    config.loss.appearance = 1.0
    config.train.steps = 1400
    config.train.optimiser = "adamw"
    config.train.learning_rate = 8e-3
    config.train.schedule = "cosine"
    config.train.warmup_steps = 50
    config.train.log_every = 50
    config.predict.candidates = 500
    config.predict.max_instances = 20
    config.predict.appearance = 1.0
    return config
