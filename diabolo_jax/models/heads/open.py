"""The learned head over SigLIP, whose regions can be compared with any text."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Int
from numpy.random import Generator

from data_pipelines.batch import Labels
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.heads.branches import TextPrior
from diabolo_jax.models.heads.learned import (
    SUBJECT_SCORE_POWER,
    SUBJECTS_AT_ONCE,
    BranchLogits,
    LearnedHead,
    dropout,
)
from diabolo_jax.models.heads.learned_losses import sample_subjects
from diabolo_jax.models.heads.phrases import (
    Lexicon,
    PhrasePrior,
    lexicon_taxonomy,
    phrase_logits,
    without_classes,
)
from diabolo_jax.models.heads.simulation import simulate
from diabolo_jax.models.heads.triplets import can_act
from diabolo_jax.models.interfaces import Features, LossTerm
from diabolo_jax.ops.top_k import top_k
from diabolo_jax.settings import ModelSettings
from diabolo_jax.structures import Detections, Triplets, Vocabulary


class OpenVocabularyHead(LearnedHead):
    def __init__(
        self, settings: ModelSettings, taxonomy: Taxonomy, regions: Any, rng: Generator
    ) -> None:
        super().__init__(settings, taxonomy, regions, rng)
        self.text = TextPrior(regions.box_channels, taxonomy)
        self.prior = PhrasePrior(regions.box_channels, taxonomy)
        self.lexicon = Lexicon(regions.box_channels, taxonomy, rng)

    def logits(
        self,
        detections: Detections,
        features: Features,
        subjects: Int[Array, " subjects"],
        key: Array | None = None,
    ) -> BranchLogits:
        spatial, correction = super().logits(detections, features, subjects, key)
        regions = features.at(detections.boxes)
        correction = jax.tree.map(jnp.add, correction, self.prior(regions, subjects))
        return BranchLogits(
            spatial._replace(answers=spatial.answers + self.prior.by_class(detections.classes)),
            correction._replace(verbs=correction.verbs + self.text(regions, subjects)),
        )

    def phrases(
        self, detections: Detections, features: Features, vocabulary: Vocabulary, targets: int
    ) -> Triplets:
        """Each phrase as a verb with one role, and its best few targets."""
        regions, (_, classes, scores) = features.at(detections.boxes), detections

        def of_subject(subject: Int[Array, ""]) -> Triplets:
            pairs, _, of_pairs = self.from_boxes(detections, subject[None], features.side)
            alone, paired = phrase_logits(
                vocabulary, of_pairs, regions, subject[None], classes, scores
            )
            paired = jnp.where(pairs.valid[0], paired[0].T, -jnp.inf)
            best, places = top_k(
                jnp.pad(paired, ((0, 0), (0, 1)), constant_values=-jnp.inf), targets
            )
            places = jnp.where(places < len(scores), places, NONE)
            detected = (
                can_act(classes[subject], self.taxonomy) * scores[subject] ** SUBJECT_SCORE_POWER
            )
            return Triplets(
                detected * jax.nn.sigmoid(alone[0]), places, detected * jax.nn.sigmoid(best)
            )

        return jax.lax.map(of_subject, jnp.arange(len(scores)), batch_size=SUBJECTS_AT_ONCE)

    def lexicon_loss(self, labels: Labels, key: Array, side: int) -> LossTerm:
        """From labels without a photo, whose verbs are the lexicon's entries."""
        taxonomy = lexicon_taxonomy(self.taxonomy, len(labels.verb_weights))
        of_boxes, of_sample, of_classes, of_dropout = jax.random.split(key, 4)
        boxes, classes, scores = detections = simulate(labels, taxonomy, side, of_boxes)
        sample = sample_subjects(detections, labels, taxonomy, of_sample)
        shown = Detections(boxes, without_classes(classes, taxonomy, of_classes), scores)
        drop = dropout(self.settings.dropout, of_dropout)
        pairs, _, of_pairs = self.from_boxes(shown, sample.subjects, side, drop)
        losses = self.lexicon.cross_entropies(of_pairs, classes, scores, sample.answers[:, :-2])
        counted = pairs.valid & sample.known[:, None]
        return LossTerm((counted * (losses @ labels.verb_weights)).sum(), sample.known.sum())
