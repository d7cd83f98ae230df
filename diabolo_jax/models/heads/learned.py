"""Our head: two small networks score each subject with every other instance."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int
from numpy.random import Generator

from data_pipelines.batch import Labels
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.heads.branches import (
    AppearanceBranch,
    Dropout,
    Logits,
    SpatialBranch,
)
from diabolo_jax.models.heads.geometry import PairGeometry, Pairs
from diabolo_jax.models.heads.learned_losses import (
    answer_log_probabilities,
    cross_entropies,
    pair_cross_entropies,
    sample_subjects,
    verb_logits,
)
from diabolo_jax.models.heads.simulation import simulate
from diabolo_jax.models.heads.triplets import can_act
from diabolo_jax.models.interfaces import Features, InteractionHead, LossTerm, Scores
from diabolo_jax.models.pooling import PooledFeatures
from diabolo_jax.settings import ModelSettings, PredictSettings, Settings
from diabolo_jax.structures import IMPOSSIBLE, Detections

SUBJECT_SCORE_POWER = 3
"""The chance that a subject's box is right rises faster than its detection score."""
SUBJECTS_AT_ONCE = 128
"""Bounds the memory that the pairs of a large crowd take."""
VIEW_WEIGHTS = np.array([1.0, 0.25])
"""Of an image's simulated detections, and of the detector's own."""


class BranchLogits(NamedTuple):
    spatial: Logits
    correction: Logits

    def corrected(self, strength: float) -> Logits:
        """The spatial branch gets no gradient from this, so it never leans on the pixels."""
        spatial = jax.lax.stop_gradient(self.spatial)
        return jax.tree.map(lambda a, b: a + strength * b, spatial, self.correction)


class LearnedHead(InteractionHead):
    def __init__(
        self, settings: ModelSettings, taxonomy: Taxonomy, regions: PooledFeatures, rng: Generator
    ) -> None:
        super().__init__(settings, taxonomy, regions, rng)
        self.spatial = SpatialBranch(taxonomy, rng)
        self.appearance = AppearanceBranch(regions, taxonomy, rng)

    def __call__(
        self, detections: Detections, features: Features, settings: PredictSettings
    ) -> Scores:
        def of_subject(subject: Int[Array, ""]) -> Logits:
            logits = self.logits(detections, features, subject[None]).corrected(settings.appearance)
            return Logits(logits.verbs[0], logits.answers[0])

        everyone = jnp.arange(len(detections.scores))
        logits = jax.lax.map(of_subject, everyone, batch_size=SUBJECTS_AT_ONCE)
        detected = SUBJECT_SCORE_POWER * jnp.log(detections.scores)
        agent = detected[:, None] + jax.nn.log_sigmoid(verb_logits(logits, self.taxonomy))
        given_verb = answer_log_probabilities(logits, self.taxonomy)
        choices = agent[:, None, self.taxonomy.role_verbs] + given_verb[:, :-1]
        return Scores(agent, choices.transpose(2, 0, 1))

    def logits(
        self,
        detections: Detections,
        features: Features,
        subjects: Int[Array, " subjects"],
        key: Array | None = None,
    ) -> BranchLogits:
        """With a key, channels drop out at random."""
        drop = dropout(self.settings.dropout, key)
        pairs, spatial, of_pairs = self.from_boxes(detections, subjects, features.side, drop)
        regions = features.at(detections.boxes)
        if self.settings.appearance_dropout and key is not None:
            drop = dropout(self.settings.appearance_dropout, jax.random.split(key)[0])
        correction = self.appearance(regions, pairs, jax.lax.stop_gradient(of_pairs), drop)
        return BranchLogits(spatial, correction)

    def from_boxes(
        self, detections: Detections, subjects: Array, side: int, drop: Dropout = lambda x: x
    ) -> tuple[Pairs, Logits, Array]:
        """The spatial branch's logits, and its features of each pair."""
        scaled = detections._replace(boxes=detections.boxes / side)
        pairs = PairGeometry.of(scaled, can_act(detections.classes, self.taxonomy)).pairs(subjects)
        logits, of_pairs = self.spatial(detections, pairs, drop)
        detected = jnp.where(pairs.valid, jnp.log(detections.scores), IMPOSSIBLE)
        answers = logits.answers + jnp.pad(detected, ((0, 0), (0, 2)))[..., None]
        return pairs, logits._replace(answers=answers), of_pairs

    def pair_loss(self, labels: Labels, key: Array, side: int) -> LossTerm:
        """For the spatial branch, from labels that have no photo and list only pairs."""
        of_boxes, of_sample, of_dropout = jax.random.split(key, 3)
        detections = simulate(labels, self.taxonomy, side, of_boxes)
        sample = sample_subjects(detections, labels, self.taxonomy, of_sample)
        drop = dropout(self.settings.dropout, of_dropout)
        _, logits, _ = self.from_boxes(detections, sample.subjects, side, drop)
        losses = pair_cross_entropies(logits, sample, self.taxonomy) * labels.verb_weights
        return LossTerm((sample.known[:, None] * losses).sum(), sample.known.sum())

    def losses(
        self,
        detections: Detections | None,
        features: Features,
        labels: Labels,
        settings: Settings,
        key: Array,
    ) -> dict[str, LossTerm]:
        """Both branches answer the same questions, about simulated detections and the real ones."""

        def of_view(detections: Detections, key: Array) -> dict[str, LossTerm]:
            of_sample, of_dropout = jax.random.split(key)
            sample = sample_subjects(detections, labels, self.taxonomy, of_sample)
            logits = self.logits(detections, features, sample.subjects, of_dropout)
            weights = sample.known[:, None] * labels.verb_weights
            return {
                name: LossTerm(
                    (weights * cross_entropies(each, sample, self.taxonomy)).sum(),
                    sample.known.sum(),
                )
                for name, each in (("layout", logits.spatial), ("appearance", logits.corrected(1)))
            }

        keys = jax.random.split(key, 3)
        views = [
            simulate(labels, self.taxonomy, features.side, keys[0]),
            *filter(None, [detections]),
        ]
        stacked = jax.tree.map(lambda *each: jnp.stack(each), *views)
        terms = jax.vmap(of_view)(stacked, keys[1 : 1 + len(views)])
        return jax.tree.map(lambda each: (VIEW_WEIGHTS[: len(views)] * each).sum(), terms)


def dropout(rate: float, key: Array | None) -> Dropout:
    if key is None or not rate:
        return lambda features: features
    uses = itertools.count()

    def drop(features: Array) -> Array:
        shape = len(features), *[1] * (features.ndim - 2), features.shape[-1]
        kept = jax.random.bernoulli(jax.random.fold_in(key, next(uses)), 1 - rate, shape)
        return features * kept / (1 - rate)

    return drop
