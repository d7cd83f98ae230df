"""The learning-rate schedule and the update rule."""

import jax
import optax

from diabolo_jax.checkpoints.packing import Vectors, kind_of, part_of
from diabolo_jax.settings import TrainSettings

MAX_GRADIENT_NORM = 10.0
MOMENTUM = 0.9


def learning_rate(settings: TrainSettings) -> optax.Schedule:
    if settings.schedule == "cosine":
        decay = optax.cosine_decay_schedule(settings.learning_rate, settings.steps)
    else:
        decay = optax.piecewise_constant_schedule(settings.learning_rate, {settings.drop_step: 0.1})
    return lambda step: decay(step) * jax.numpy.minimum((step + 1) / (settings.warmup_steps + 1), 1)


def optimiser(settings: TrainSettings) -> optax.GradientTransformation:
    """Only kernels decay. The backbone may learn at a rate of its own."""

    def kernels(vectors: Vectors) -> dict[str, bool]:
        return {group: kind_of(group) == "kernels" for group in vectors}

    def backbone(vectors: Vectors) -> dict[str, bool]:
        return {group: part_of(group) == "backbone" for group in vectors}

    decay = optax.add_decayed_weights(settings.weight_decay, kernels)
    rules = {"sgd": (decay, optax.trace(MOMENTUM)), "adamw": (optax.scale_by_adam(), decay)}
    return optax.chain(
        optax.clip_by_global_norm(MAX_GRADIENT_NORM),
        *rules[settings.optimiser],
        optax.masked(optax.scale(settings.backbone_rate_factor), backbone),
        optax.scale_by_learning_rate(learning_rate(settings)),
    )
