"""Your own verbs from a few photos, in minutes: --config=finetune --config.data.labels=FILE."""

from ml_collections import ConfigDict

from diabolo_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("vcoco_detr")
    config.init = "pretrained"
    config.data.dataset = "own"
    config.data.eval_split = "auto"
    config.data.split_rule = "marked"
    config.data.exhaustive = False
    config.loss.lexicon = 0.0
    config.train.steps = 0  # Chosen to suit the number of photos.
    config.train.learning_rate = 1e-3
    config.train.weight_decay = 0.0
    config.train.warmup_steps = 10
    return config
