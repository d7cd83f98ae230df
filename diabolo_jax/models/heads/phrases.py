"""The parts of a head over SigLIP that answer for verbs without labels, from their words."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float, Int
from numpy.random import Generator
from optax import sigmoid_binary_cross_entropy

from data_pipelines.taxonomy import Category, Taxonomy, Verb
from diabolo_jax.models.heads.branches import WIDTH, Logits, PerPair
from diabolo_jax.models.interfaces import Regions
from diabolo_jax.models.layers import OutputLayer
from diabolo_jax.structures import Vocabulary

LEXICON_SLOTS = 256
GENERAL_WEIGHT = 0.5
PAIR_GAINS, ALONE_GAINS = (0.5, 0.62, 0.36), (1.22, 1.0)
"""Of the likeness of a text to the subject, the target if any, and the whole image."""
TARGET_SCORE_POWER = 0.75

PairLogits = Float[Array, "subjects instances phrases"]


class Lexicon(nnx.Module):
    """How verbs place their boxes: any verb at all, and then each of many, as a correction.

    A phrase borrows from the entries whose text is like its own. The run sets the statistics.
    """

    def __init__(self, channels: int, taxonomy: Taxonomy, rng: Generator) -> None:
        self.general = OutputLayer(WIDTH, (1,), rng, deviation=0, prior=0.1)
        self.entries = OutputLayer(WIDTH, (LEXICON_SLOTS,), rng, deviation=0)
        self.texts: nnx.BatchStat = nnx.BatchStat(_zeros(LEXICON_SLOTS, channels))
        self.takes: nnx.BatchStat = nnx.BatchStat(
            _zeros(LEXICON_SLOTS, len(taxonomy.classes)), axis="classes"
        )

    def cross_entropies(
        self,
        pairs: PerPair,
        classes: Int[Array, " instances"],
        scores: Float[Array, " instances"],
        truth: Bool[Array, "subjects instances entries"],
    ) -> Float[Array, "subjects instances entries"]:
        """Only where the verb takes the class: whoever asks for a phrase thinks it possible."""
        count = truth.shape[-1]
        general = self.general(pairs) + jnp.log(jnp.maximum(scores, 1e-4))[:, None]
        losses = sigmoid_binary_cross_entropy(general + self.entries(pairs)[..., :count], truth)
        losses += GENERAL_WEIGHT * sigmoid_binary_cross_entropy(general, truth)
        return losses * self.takes.get_value()[:count].T[classes]


class PhrasePrior(nnx.Module):
    """What a verb's phrases said before it had labels: their text, and the classes they took."""

    def __init__(self, channels: int, taxonomy: Taxonomy) -> None:
        classes, verbs, roles = map(len, (taxonomy.classes, taxonomy.verbs, taxonomy.roles))
        self.verbs: nnx.BatchStat = nnx.BatchStat(_zeros(channels, verbs), axis="verbs")
        self.roles: nnx.BatchStat = nnx.BatchStat(_zeros(channels, roles), axis="roles")
        self.classes = nnx.Param(_zeros(classes, roles), axis=("classes", "roles"))

    def __call__(self, regions: Regions, subjects: Array) -> Logits:
        answers = _of_pairs(regions, subjects, self.roles.get_value())
        verbs = _of_subjects(regions, subjects, self.verbs.get_value())
        return Logits(verbs, jnp.pad(answers, ((0, 0), (0, 2), (0, 0))))

    def by_class(self, classes: Int[Array, " instances"]) -> Float[Array, "answers roles"]:
        answers = jnp.asarray(self.classes.get_value()).take(classes, 0, mode="clip")
        return jnp.pad(answers, ((0, 2), (0, 0)))


def lexicon_taxonomy(taxonomy: Taxonomy, entries: int) -> Taxonomy:
    """The same classes, and a verb with a target for each entry."""
    verbs = tuple(Verb(str(entry), Category("action"), ("obj",)) for entry in range(entries))
    return Taxonomy("lexicon", taxonomy.classes, taxonomy.class_ids, verbs, taxonomy.subjects)


def phrase_logits(
    vocabulary: Vocabulary,
    pairs: PerPair,
    regions: Regions,
    subjects: Int[Array, " subjects"],
    classes: Int[Array, " instances"],
    scores: Float[Array, " instances"],
) -> tuple[Float[Array, "subjects phrases"], PairLogits]:
    """Of each verb alone, and with each target. No phrase or target competes with another."""
    paired = pairs @ vocabulary.kernel + vocabulary.classes[classes]
    paired += TARGET_SCORE_POWER * jnp.log(scores)[:, None]
    return (
        vocabulary.alone + _of_subjects(regions, subjects, vocabulary.texts),
        paired + _of_pairs(regions, subjects, vocabulary.texts),
    )


def without_classes(classes: Int[Array, " instances"], taxonomy: Taxonomy, key: Array) -> Array:
    """Moves a share of the objects' classes past the taxonomy's, where a user's own will lie."""
    count = len(taxonomy.classes)
    hidden = jax.random.bernoulli(key, 0.25, (count,)) & ~np.array(taxonomy.is_subject)
    return classes + count * hidden[classes]


def _zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.float32)


def _of_subjects(regions: Regions, subjects: Array, texts: Array) -> Array:
    of_subject, of_image = ALONE_GAINS
    return (of_subject * regions.boxes[subjects] + of_image * regions.image) @ texts


def _of_pairs(regions: Regions, subjects: Array, texts: Array) -> PairLogits:
    (of_subject, of_target, of_image), likeness = PAIR_GAINS, regions.boxes @ texts
    in_scene = of_subject * likeness[subjects] + of_image * regions.image @ texts
    return in_scene[:, None] + of_target * likeness
