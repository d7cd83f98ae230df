"""The losses. Each is written for one image, and normalised over the whole batch."""

import jax
from jax import Array

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE, SUBJECT
from diabolo_jax.detection.anchors import Anchors
from diabolo_jax.detection.matching import match
from diabolo_jax.models.diabolo import Diabolo, Outputs
from diabolo_jax.models.pairing import EmbeddingPairing, LearnedPairing
from diabolo_jax.settings import Settings
from diabolo_jax.training.losses.detection import box_loss, class_loss
from diabolo_jax.training.losses.embedding import embedding_losses
from diabolo_jax.training.losses.learned import learned_losses
from diabolo_jax.training.losses.terms import Scalar, Share


def batch_losses(
    model: Diabolo,
    outputs: Outputs,
    anchors: Anchors,
    labels: Labels,
    settings: Settings,
    key: Array,
) -> dict[str, Scalar]:
    """Every loss by name, weighted, so that their sum is the objective."""

    def of_image(outputs: Outputs, labels: Labels, key: Array) -> dict[str, Share]:
        matches = match(anchors, labels, model.settings.anchors_per_instance)
        shares = {
            "class": class_loss(outputs.class_logits, labels, matches),
            "box": box_loss(outputs.box_offsets, anchors, labels, matches),
        }
        match model.interaction:
            case EmbeddingPairing() as pairing:
                readings = pairing.at_anchors(outputs.interaction_features, matches.best.indices)
                shares |= embedding_losses(readings, labels, matches, model.taxonomy, settings.loss)
            case LearnedPairing() as pairing:
                shares |= learned_losses(pairing, outputs, anchors, labels, settings.predict, key)
        return shares

    # Without a single positive to divide by, the negatives alone would swamp the step.
    any_interaction = (labels.interactions[..., SUBJECT] != NONE).any()

    def weight(name: str) -> Scalar | float:
        if name in ("class", "box"):
            return settings.loss.detection
        return getattr(settings.loss, name) * any_interaction

    keys = jax.random.split(key, len(labels.boxes))
    return {
        name: weight(name) * share.mean()
        for name, share in jax.vmap(of_image)(outputs, labels, keys).items()
    }
