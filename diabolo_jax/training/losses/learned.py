"""The learned pairing's losses: which verbs each subject does, and which answer fills each role."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from optax import sigmoid_binary_cross_entropy

from data_pipelines.batch import Labels
from diabolo_jax.detection.anchors import MATCH_IOU, Anchors
from diabolo_jax.detection.boxes import iou
from diabolo_jax.detection.matching import is_instance
from diabolo_jax.detection.nms import Instances, detect
from diabolo_jax.detection.selection import largest
from diabolo_jax.models.diabolo import Outputs
from diabolo_jax.models.pairing.learned import IMPOSSIBLE, LearnedPairing
from diabolo_jax.models.pairing.networks import Logits
from diabolo_jax.models.pairing.pairs import Pairs
from diabolo_jax.settings import PredictSettings
from diabolo_jax.training.detections import simulate
from diabolo_jax.training.losses.terms import Share
from diabolo_jax.training.targets import Targets, interaction_targets

VIEW_WEIGHTS = np.array([1.0, 0.25])
"""Of an image's simulated detections, and of the detector's own."""
MIN_SUBJECTS, INSTANCES_PER_SUBJECT = 4, 8
"""A step draws this many of an image's subjects, or one for so many slots of its padding."""
CANDIDATES_PER_DETECTION = 10


class Truth(NamedTuple):
    active: Bool[Array, "subjects verbs"]
    answers: Bool[Array, "subjects answers roles"]


def learned_losses(
    pairing: LearnedPairing,
    outputs: Outputs,
    anchors: Anchors,
    labels: Labels,
    predict: PredictSettings,
    key: Array,
) -> dict[str, Share]:
    """Of two views of one image."""
    count = len(labels.boxes)
    settings = replace(predict, candidates=CANDIDATES_PER_DETECTION * count, max_instances=count)
    dense = jax.lax.stop_gradient((outputs.class_logits, outputs.box_offsets))
    own = detect(*dense, anchors, labels.extent, settings)
    keys = jax.random.split(key, 3)
    simulated = simulate(labels, pairing.taxonomy, anchors.width, keys[0])
    views = jax.tree.map(lambda *each: jnp.stack(each), simulated, own)
    of_view = partial(view_losses, pairing, outputs.interaction_features, anchors, labels)
    return jax.tree.map(
        lambda each: (VIEW_WEIGHTS * each).sum(), jax.vmap(of_view)(views, keys[1:])
    )


def view_losses(
    pairing: LearnedPairing,
    features: list[Array],
    anchors: Anchors,
    labels: Labels,
    instances: Instances,
    key: Array,
) -> dict[str, Share]:
    """Both networks answer the same questions, about one set of detections."""
    of_draw, of_dropout = jax.random.split(key)
    overlaps = iou(instances.boxes[:, None], labels.boxes)
    overlaps = jnp.where((instances.scores > 0)[:, None] & is_instance(labels), overlaps, 0)
    subjects, people, known = _draw_subjects(instances, labels, overlaps, of_draw)
    opinions = pairing.opinions(features, instances, anchors, subjects, of_dropout)
    targets = interaction_targets(labels, pairing.taxonomy)
    truth = _truth(targets, people, opinions.pairs, _stands_for(instances, overlaps))
    weights = known[:, None] * labels.verb_weights
    answers = {"layout": opinions.layout, "appearance": opinions.corrected(1)}
    return {
        name: Share((weights * _cross_entropies(pairing, logits, truth)).sum(), known.sum())
        for name, logits in answers.items()
    }


def _draw_subjects(
    instances: Instances, labels: Labels, overlaps: Float[Array, "detected true"], key: Array
) -> tuple[Int[Array, " subjects"], Int[Array, " subjects"], Bool[Array, " subjects"]]:
    """Detections of people whose verbs are known, who each one is, and which are no padding."""
    overlaps = jnp.where(instances.classes[:, None] == labels.classes, overlaps, 0)
    people = overlaps.argmax(1)
    known = (overlaps.max(1) >= MATCH_IOU) & labels.labelled[people]
    count = min(len(known), max(MIN_SUBJECTS, len(known) // INSTANCES_PER_SUBJECT))
    _, drawn = largest(known * (instances.scores + jax.random.uniform(key, known.shape)), count)
    return drawn, people[drawn], known[drawn]


def _stands_for(
    instances: Instances, overlaps: Float[Array, "detected true"]
) -> Bool[Array, "detected true"]:
    """Of the detections that match a true box, of any class, only the surest is no duplicate."""
    matches = overlaps >= MATCH_IOU
    surest = (matches * (instances.scores[:, None] + 1e-3 * overlaps)).argmax(0)
    return matches & (np.arange(len(matches))[:, None] == surest)


def _truth(
    targets: Targets,
    people: Int[Array, " subjects"],
    pairs: Pairs,
    stands_for: Bool[Array, "detected true"],
) -> Truth:
    true_targets = targets.pairs[:, people]
    shown = stands_for & pairs.valid[..., None]
    right = jnp.einsum("rst,sct->scr", true_targets * 1.0, shown * 1.0) > 0
    filled = true_targets.any(-1).T[:, None]
    missed = filled & ~right.any(1, keepdims=True)
    return Truth(targets.active[people], jnp.concatenate([right, ~filled, missed], 1))


def _cross_entropies(
    pairing: LearnedPairing, logits: Logits, truth: Truth
) -> Float[Array, "subjects verbs"]:
    """Of whether each verb is done and, if it is, of the answers to its roles."""
    if pairing.taxonomy.protocol.several_targets:
        of_roles = sigmoid_binary_cross_entropy(logits.answers, truth.answers).sum(1)
    else:
        right = jnp.where(truth.answers, logits.answers, IMPOSSIBLE)
        of_roles = jax.nn.logsumexp(logits.answers, 1) - jax.nn.logsumexp(right, 1)
    of_verbs = sigmoid_binary_cross_entropy(pairing.verb_logits(logits), truth.active)
    of_roles = jnp.matmul(of_roles, pairing.belongs.astype(of_roles.dtype), precision="highest")
    return of_verbs + jnp.where(truth.active, of_roles, 0)
