"""The learned head's two branches. One sees boxes and classes, the other pixels."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.nn import silu
from jaxtyping import Float
from numpy.random import Generator

from data_pipelines.datasets.coco import COCO_SUPERCATEGORIES
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.heads.geometry import INSTANCE_MEASURES, PAIR_MEASURES, Pairs
from diabolo_jax.models.interfaces import Regions
from diabolo_jax.models.layers import Axis, OutputLayer, layer_norm, linear, random_kernel
from diabolo_jax.models.pooling import PooledFeatures
from diabolo_jax.structures import Detections

WIDTH, LAYERS = 128, 2
SUBJECT_WIDTH, PAIR_WIDTH = 256, 64
ANSWER_PRIOR = 0.05
TEXT_SCALE = 3.6
"""Cosines with text differ by hundredths, and a region's length is 14."""

Dropout = Callable[[Array], Array]
"""Drops channels at random: the same ones in all the pairs of a subject."""
PerPair = Float[Array, "subjects instances channels"]
PerSubject = Float[Array, "subjects channels"]


class Logits(NamedTuple):
    verbs: Float[Array, "subjects verbs"]
    answers: Float[Array, "subjects answers roles"]
    """For each instance as target; then for no target, and for a target that was not detected."""


class Classifier(nnx.Module):
    def __init__(
        self, of_pair: int, of_subject: int, taxonomy: Taxonomy, prior: float, rng: Generator
    ) -> None:
        output, roles = partial(OutputLayer, rng=rng, deviation=0.003), len(taxonomy.roles)
        self.active = output(of_subject, (len(taxonomy.verbs),), axis="verbs")
        self.paired = output(of_pair, (roles,), prior=prior, axis="roles")
        self.unpaired = output(of_subject, (2, roles), prior=prior, axis="roles")

    def __call__(self, pairs: PerPair, subjects: PerSubject) -> Logits:
        answers = jnp.concatenate([self.paired(pairs), self.unpaired(subjects)], 1)
        return Logits(self.active(subjects), answers)


class MessagePassing(nnx.Module):
    """From each subject to its pairs, and then back, by max-pooling."""

    def __init__(self, rng: Generator) -> None:
        self.pair, self.subject = linear(WIDTH, WIDTH, rng), linear(WIDTH, WIDTH, rng, 0.5)
        self.summary = linear(WIDTH, WIDTH, rng)

    def __call__(
        self, pairs: PerPair, subjects: PerSubject, valid: Array, drop: Dropout
    ) -> tuple[PerPair, PerSubject]:
        message = self.subject(layer_norm(subjects))[:, None]
        pairs += drop(silu(self.pair(layer_norm(pairs)) + message))
        strongest = jnp.where(valid[..., None], pairs, -1).max(1)
        return pairs, subjects + drop(silu(self.summary(layer_norm(strongest))))


class Embed(nnx.Module):
    """A vector for each of some names. Unlike Flax's, it has them along the last axis."""

    def __init__(self, names: int, rng: Generator, axis: Axis = None) -> None:
        self.kernel = random_kernel((WIDTH, names), 0.5, rng, axis)

    def __call__(self) -> Float[Array, "names channels"]:
        return self.kernel.get_value().T


class SpatialBranch(nnx.Module):
    """Answers from classes, scores and boxes alone."""

    def __init__(self, taxonomy: Taxonomy, rng: Generator) -> None:
        self.classes = Embed(len(taxonomy.classes), rng, "classes")
        self.supercategories = Embed(max(COCO_SUPERCATEGORIES.values()) + 1, rng)
        self.kind_of = tuple(
            COCO_SUPERCATEGORIES.get(name.casefold(), NONE) for name in taxonomy.classes
        )
        self.instance = linear(INSTANCE_MEASURES, WIDTH, rng, 0.7)
        self.subject = linear(WIDTH, WIDTH, rng, 0.7)
        self.geometry = linear(PAIR_MEASURES, WIDTH, rng)
        self.layers = nnx.List([MessagePassing(rng) for _ in range(LAYERS)])
        self.output = Classifier(WIDTH, WIDTH, taxonomy, ANSWER_PRIOR, rng)

    def __call__(
        self, detections: Detections, pairs: Pairs, drop: Dropout
    ) -> tuple[Logits, PerPair]:
        # A doubtful detection says little about the class, and one past the taxonomy's nothing.
        vectors = self.class_vectors().at[detections.classes].get(mode="fill", fill_value=0)
        what = vectors * detections.scores[:, None]
        each = what + self.instance(pairs.instance_measures)
        subjects = self.subject(each[pairs.subjects])
        paired = subjects[:, None] + each + self.geometry(pairs.pair_measures)
        paired, subjects = silu(paired), silu(subjects)
        for layer in self.layers:
            paired, subjects = layer(paired, subjects, pairs.valid, drop)
        paired = layer_norm(paired)
        return self.output(paired, layer_norm(subjects)), paired

    def class_vectors(self) -> Float[Array, "classes channels"]:
        """A rare class learns from the others of its supercategory, as a donut from pizzas."""
        kind_of = np.array(self.kind_of)
        shared = self.supercategories()[kind_of] * (kind_of != NONE)[:, None]
        return jnp.asarray(self.classes() + shared)


class AppearanceBranch(nnx.Module):
    """Corrects those answers, from the features of each box and of the whole image."""

    def __init__(self, regions: PooledFeatures, taxonomy: Taxonomy, rng: Generator) -> None:
        self.subject = linear(regions.box_channels + regions.image_channels, SUBJECT_WIDTH, rng)
        self.as_subject = linear(SUBJECT_WIDTH, PAIR_WIDTH, rng)
        self.as_target = linear(regions.box_channels, PAIR_WIDTH, rng)
        self.spatial = linear(WIDTH, PAIR_WIDTH, rng)
        self.output = Classifier(PAIR_WIDTH, SUBJECT_WIDTH, taxonomy, 0.5, rng)

    def __call__(self, regions: Regions, pairs: Pairs, spatial: PerPair, drop: Dropout) -> Logits:
        in_scene = [
            regions.boxes[pairs.subjects],
            jnp.tile(regions.image, (len(pairs.subjects), 1)),
        ]
        subjects = drop(silu(self.subject(drop(jnp.concatenate(in_scene, -1)))))
        subject, target = self.as_subject(subjects)[:, None], self.as_target(drop(regions.boxes))
        paired = silu(subject + target + subject * target + self.spatial(spatial))
        return self.output(paired, subjects)


class TextPrior(nnx.Module):
    """Evidence for each verb, from how like its text the subject and the whole image are."""

    def __init__(self, channels: int, taxonomy: Taxonomy) -> None:
        # As a statistic it is saved, and no optimiser sees it. A run sets it as it begins.
        self.verbs: nnx.BatchStat = nnx.BatchStat(
            np.zeros((channels, len(taxonomy.verbs)), np.float32), axis="verbs"
        )
        self.gains = nnx.Param(np.array([0.5, 0.1], np.float32))

    def __call__(self, regions: Regions, subjects: Array) -> Float[Array, "subjects verbs"]:
        of_subject, of_image = self.gains.get_value()
        mixed = of_subject * regions.boxes[subjects] + of_image * regions.image
        return TEXT_SCALE * mixed @ self.verbs.get_value()
