"""The learned head on V-COCO, over frozen DETR and SigLIP 2: the pretrained model's recipe."""

from ml_collections import ConfigDict

from diabolo_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.init = "none"
    config.model.detector = "detr"
    config.model.features = "siglip"
    config.model.pairing = "learned"
    config.model.dropout = 0.2
    config.model.appearance_dropout = 0.55
    config.data.image_size = 896
    config.data.batch_interactions = 8
    config.data.batch_coco = 0
    config.data.max_instances = 32
    config.data.max_interactions = 64
    config.loss.lexicon = 1.0
    config.train.steps = 2400
    config.train.optimiser = "adamw"
    config.train.learning_rate = 2e-3
    config.train.weight_decay = 0.3
    config.train.schedule = "cosine"
    config.train.warmup_steps = 100
    config.train.folds = 3
    config.train.log_every = 100
    config.train.precision = "float32"
    config.predict.nms_iou = 0.7
    config.predict.appearance = 0.7
    return config
