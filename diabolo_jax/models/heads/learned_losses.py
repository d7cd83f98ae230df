"""The learned head's losses: which verbs each subject does, and which answer fills each role."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int
from optax import sigmoid_binary_cross_entropy

from data_pipelines.batch import Labels
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.heads.branches import Logits
from diabolo_jax.models.heads.targets import interaction_targets
from diabolo_jax.ops.boxes import MATCH_IOU, iou
from diabolo_jax.ops.top_k import top_k
from diabolo_jax.structures import IMPOSSIBLE, Detections

MIN_SUBJECTS, INSTANCES_PER_SUBJECT = 4, 8
"""A step draws this many of an image's subjects, or one for so many slots of its padding."""


class Sample(NamedTuple):
    """Some detections of people whose verbs are known, and what is true of each."""

    subjects: Int[Array, " subjects"]
    known: Bool[Array, " subjects"]
    """False for padding."""
    verbs: Bool[Array, "subjects verbs"]
    answers: Bool[Array, "subjects answers roles"]


def sample_subjects(
    detections: Detections, labels: Labels, taxonomy: Taxonomy, key: Array
) -> Sample:
    overlaps = iou(detections.boxes[:, None], labels.boxes)
    overlaps = jnp.where((detections.scores > 0)[:, None] & labels.is_instance, overlaps, 0)
    in_class = jnp.where(detections.classes[:, None] == labels.classes, overlaps, 0)
    people, places = in_class.argmax(1), np.arange(len(overlaps))
    known = (in_class.max(1) >= MATCH_IOU) & labels.labelled[people]
    count = min(len(known), max(MIN_SUBJECTS, len(known) // INSTANCES_PER_SUBJECT))
    _, subjects = top_k(known * (detections.scores + jax.random.uniform(key, known.shape)), count)

    # Of the detections that match a true box, of any class, all but the top-scoring are duplicates.
    matches = overlaps >= MATCH_IOU
    top = (matches * (detections.scores[:, None] + 1e-3 * overlaps)).argmax(0)
    stands_for = matches & (places[:, None] == top) & (subjects[:, None] != places)[..., None]

    targets = interaction_targets(labels, taxonomy)
    true_targets = targets.pairs[:, people[subjects]]
    right = jnp.einsum("rst,sdt->sdr", true_targets * 1.0, stands_for * 1.0) > 0
    filled = true_targets.any(-1).T[:, None]
    answers = jnp.concatenate([right, ~filled, filled & ~right.any(1, keepdims=True)], 1)
    return Sample(subjects, known[subjects], targets.active[people[subjects]], answers)


def cross_entropies(
    logits: Logits, truth: Sample, taxonomy: Taxonomy
) -> Float[Array, "subjects verbs"]:
    """Of whether each verb is done and, if it is, of the answers to its roles."""
    if taxonomy.protocol.several_targets:
        of_roles = sigmoid_binary_cross_entropy(logits.answers, truth.answers).sum(1)
    else:
        right = jnp.where(truth.answers, logits.answers, IMPOSSIBLE)
        of_roles = jax.nn.logsumexp(logits.answers, 1) - jax.nn.logsumexp(right, 1)
    of_verbs = sigmoid_binary_cross_entropy(verb_logits(logits, taxonomy), truth.verbs)
    of_roles = jnp.matmul(of_roles, _belongs(taxonomy), precision="highest")
    return of_verbs + jnp.where(truth.verbs, of_roles, 0)


def pair_cross_entropies(
    logits: Logits, truth: Sample, taxonomy: Taxonomy
) -> Float[Array, "subjects verbs"]:
    """Where only pairs are listed, a verb without one is either not done, or done to nothing."""
    untargeted = answer_log_probabilities(logits, taxonomy)[:, -2] @ _belongs(taxonomy)
    verbs = verb_logits(logits, taxonomy)
    unlisted = jax.nn.softplus(verbs) - jax.nn.softplus(verbs + untargeted)
    return jnp.where(truth.verbs, cross_entropies(logits, truth, taxonomy), unlisted)


def answer_log_probabilities(
    logits: Logits, taxonomy: Taxonomy
) -> Float[Array, "subjects answers roles"]:
    """Given that the verb is done."""
    several = taxonomy.protocol.several_targets
    return jax.nn.log_sigmoid(logits.answers) if several else jax.nn.log_softmax(logits.answers, 1)


def verb_logits(logits: Logits, taxonomy: Taxonomy) -> Float[Array, "subjects verbs"]:
    """A good answer to a role is evidence for its verb. A verb's two roles count half each."""
    evidence, belongs = jax.nn.logsumexp(logits.answers, 1), _belongs(taxonomy)
    shares = belongs / np.maximum(belongs.sum(0), 1)
    return logits.verbs + jnp.matmul(evidence, shares, precision="highest")


def _belongs(taxonomy: Taxonomy) -> Float[np.ndarray, "roles verbs"]:
    return np.eye(len(taxonomy.verbs), dtype=np.float32)[taxonomy.role_verbs]
