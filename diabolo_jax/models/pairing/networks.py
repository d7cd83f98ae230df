"""The two small networks of the learned pairing. One sees boxes and classes, the other pixels."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.nn import silu, standardize
from jaxtyping import Float
from numpy.random import Generator

from data_pipelines.readers.taxonomies import COCO_KINDS
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.detection.nms import Instances
from diabolo_jax.models.layers import Projection, random_kernel
from diabolo_jax.models.pairing.pairs import INSTANCE_MEASURES, PAIR_MEASURES, Pairs

WIDTH, ROUNDS = 128, 2
SUBJECT_WIDTH, PAIR_WIDTH = 256, 64
ANSWER_PRIOR = 0.05

Dropout = Callable[[Array], Array]
"""Drops channels at random: the same ones in all the pairs of a subject."""

PerPair = Float[Array, "subjects candidates channels"]
PerSubject = Float[Array, "subjects channels"]


class Logits(NamedTuple):
    verbs: Float[Array, "subjects verbs"]
    answers: Float[Array, "subjects answers roles"]
    """For each candidate; then for no target, and for a target that is not among them."""


def _linear(inputs: int, outputs: int, rng: Generator, gain: float = 1.0) -> Projection:
    return Projection(inputs, (outputs,), rng, gain * inputs**-0.5)


def _normalised(features: Array) -> Array:
    return standardize(features, epsilon=1e-4)


class Output(nnx.Module):
    def __init__(
        self, of_pair: int, of_subject: int, taxonomy: Taxonomy, prior: float, rng: Generator
    ) -> None:
        roles = len(taxonomy.roles)
        self.active = Projection(of_subject, (len(taxonomy.verbs),), rng, 0.003)
        self.paired = Projection(of_pair, (roles,), rng, 0.003, prior)
        self.unpaired = Projection(of_subject, (2, roles), rng, 0.003, prior)

    def __call__(self, pairs: PerPair, subjects: PerSubject) -> Logits:
        answers = jnp.concatenate([self.paired(pairs), self.unpaired(subjects)], 1)
        return Logits(self.active(subjects), answers)


class Round(nnx.Module):
    """Each pair hears from its subject, and then the subject from all of its pairs."""

    def __init__(self, rng: Generator) -> None:
        self.pair, self.subject = _linear(WIDTH, WIDTH, rng), _linear(WIDTH, WIDTH, rng, 0.5)
        self.summary = _linear(WIDTH, WIDTH, rng)

    def __call__(
        self, pairs: PerPair, subjects: PerSubject, valid: Array, drop: Dropout
    ) -> tuple[PerPair, PerSubject]:
        heard = self.subject(_normalised(subjects))[:, None]
        pairs += drop(silu(self.pair(_normalised(pairs)) + heard))
        strongest = jnp.where(valid[..., None], pairs, -1).max(1)
        return pairs, subjects + drop(silu(self.summary(_normalised(strongest))))


class Table(nnx.Module):
    """A vector for each of some names, along the last axis, as starting weights expect."""

    def __init__(self, names: int, rng: Generator) -> None:
        self.kernel = random_kernel((WIDTH, names), 0.5, rng)

    def __call__(self) -> Float[Array, "names channels"]:
        return self.kernel.get_value().T


class Layout(nnx.Module):
    """Answers from classes, scores and boxes alone."""

    def __init__(self, taxonomy: Taxonomy, rng: Generator) -> None:
        self.classes = Table(len(taxonomy.classes), rng)
        self.kinds = Table(max(COCO_KINDS.values()) + 1, rng)
        self.kind_of = tuple(COCO_KINDS.get(name.casefold(), NONE) for name in taxonomy.classes)
        self.instance = _linear(INSTANCE_MEASURES, WIDTH, rng, 0.7)
        self.subject = _linear(WIDTH, WIDTH, rng, 0.7)
        self.geometry = _linear(PAIR_MEASURES, WIDTH, rng)
        self.rounds = nnx.List([Round(rng) for _ in range(ROUNDS)])
        self.output = Output(WIDTH, WIDTH, taxonomy, ANSWER_PRIOR, rng)

    def __call__(self, instances: Instances, pairs: Pairs, drop: Dropout) -> tuple[Logits, PerPair]:
        # A doubtful detection says little about the class.
        what = self.class_vectors()[instances.classes] * instances.scores[:, None]
        each = what + self.instance(pairs.instance_measures)
        subjects = self.subject(each[pairs.subjects])
        paired = subjects[:, None] + each + self.geometry(pairs.pair_measures)
        paired, subjects = silu(paired), silu(subjects)
        for update in self.rounds:
            paired, subjects = update(paired, subjects, pairs.valid, drop)
        paired = _normalised(paired)
        return self.output(paired, _normalised(subjects)), paired

    def class_vectors(self) -> Float[Array, "classes channels"]:
        """A rare class learns from the others of its kind, as a donut from cakes and pizzas."""
        kind_of = np.array(self.kind_of)
        return jnp.asarray(self.classes() + self.kinds()[kind_of] * (kind_of != NONE)[:, None])


class Appearance(nnx.Module):
    """Corrects those answers, from the backbone's features in each box and in the whole image."""

    def __init__(self, channels: tuple[int, ...], taxonomy: Taxonomy, rng: Generator) -> None:
        self.subject = _linear(sum(channels) + 2 * channels[-1], SUBJECT_WIDTH, rng)
        self.as_subject = _linear(SUBJECT_WIDTH, PAIR_WIDTH, rng)
        self.as_target = _linear(sum(channels), PAIR_WIDTH, rng)
        self.layout = _linear(WIDTH, PAIR_WIDTH, rng)
        self.output = Output(PAIR_WIDTH, SUBJECT_WIDTH, taxonomy, 0.5, rng)

    def __call__(
        self,
        levels: list[Float[Array, "height width channels"]],
        boxes: Float[Array, "instances 4"],
        pairs: Pairs,
        layout: PerPair,
        drop: Dropout,
    ) -> Logits:
        looks = jnp.concatenate([_normalised(pool(maps, boxes)) for maps in levels], -1)
        coarsest = levels[-1].astype(jnp.float32)
        scene = _normalised(jnp.stack([coarsest.mean((0, 1)), abs(coarsest).max((0, 1))])).ravel()
        in_scene = [looks[pairs.subjects], jnp.tile(scene, (len(pairs.subjects), 1))]
        subjects = drop(silu(self.subject(drop(jnp.concatenate(in_scene, -1)))))
        subject = self.as_subject(subjects)[:, None]
        target = self.as_target(drop(looks))
        paired = silu(subject + target + subject * target + self.layout(layout))
        return self.output(paired, subjects)


def pool(
    maps: Float[Array, "height width channels"], boxes: Float[Array, "instances 4"]
) -> Float[Array, "instances channels"]:
    """The mean of the cells in each box, each weighed by how much of it is inside."""

    def shares(start: Array, end: Array, cells: int) -> Float[Array, "instances cells"]:
        edges = jnp.arange(cells + 1) / cells
        inside = jnp.diff(jnp.clip(edges, start[:, None], end[:, None]))
        return inside / jnp.maximum(inside.sum(1, keepdims=True), 1e-6)

    height, width, channels = maps.shape
    left, top, right, bottom = boxes.T
    weights = shares(top, bottom, height)[:, :, None] * shares(left, right, width)[:, None]
    return jnp.matmul(
        weights.reshape(len(boxes), -1).astype(maps.dtype),
        maps.reshape(-1, channels),
        preferred_element_type=jnp.float32,
    )
