"""EfficientDet's losses."""

import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE
from diabolo_jax.models.efficientdet.anchors import Anchors
from diabolo_jax.models.efficientdet.matching import Matches
from diabolo_jax.models.interfaces import LossTerm
from diabolo_jax.ops.boxes import encode
from diabolo_jax.ops.focal_loss import focal_loss

CLASS_GAMMA = 1.5
HUBER_DELTA = 0.1
BOX_WEIGHT = 50.0


def class_loss(
    logits: Float[Array, "anchors classes"], labels: Labels, matches: Matches
) -> LossTerm:
    positive = matches.instances != NONE
    classes = jnp.where(positive, labels.classes[matches.instances], NONE)
    truth = classes[:, None] == jnp.arange(logits.shape[1])
    losses = focal_loss(logits, truth, gamma=CLASS_GAMMA)
    counted = truth | (~matches.ignored[:, None] & labels.known_classes)
    return LossTerm(jnp.where(counted, losses, 0).sum(), positive.sum())


def box_loss(
    offsets: Float[Array, "anchors 4"], anchors: Anchors, labels: Labels, matches: Matches
) -> LossTerm:
    positive = matches.instances != NONE
    truth = encode(labels.boxes[matches.instances], jnp.asarray(anchors.boxes))
    losses = optax.huber_loss(offsets, truth, delta=HUBER_DELTA).mean(1)
    return LossTerm(BOX_WEIGHT * jnp.where(positive, losses, 0).sum(), positive.sum())
