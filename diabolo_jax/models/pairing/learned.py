"""Our pairing: small networks weigh each subject with each of its candidate targets."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt8
from numpy.random import Generator

from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.detection.anchors import Anchors
from diabolo_jax.detection.nms import Instances
from diabolo_jax.models.depthwise import Maps
from diabolo_jax.models.family import Architecture
from diabolo_jax.models.pairing.interface import Judgement, Pairing, Seen
from diabolo_jax.models.pairing.networks import Appearance, Dropout, Layout, Logits
from diabolo_jax.models.pairing.pairs import Geometry, Pairs
from diabolo_jax.settings import ModelSettings, PredictSettings

SHADES, COLOUR_STRIDE = 3, 4
IMPOSSIBLE = -1e4
SUBJECT_SCORE_POWER = 3
"""The chance that a subject's box is right rises faster than its detection score."""


class Opinions(NamedTuple):
    """What both networks say about some subjects."""

    pairs: Pairs
    layout: Logits
    correction: Logits

    def corrected(self, strength: float) -> Logits:
        """The layout network gets no gradient from this, so it never leans on the pixels."""
        layout = jax.lax.stop_gradient(self.layout)
        return jax.tree.map(lambda a, b: a + strength * b, layout, self.correction)


class LearnedPairing(Pairing):
    def __init__(
        self,
        settings: ModelSettings,
        taxonomy: Taxonomy,
        architecture: Architecture,
        backbone_channels: tuple[int, ...],
        rng: Generator,
    ) -> None:
        super().__init__(settings, taxonomy, architecture, backbone_channels, rng)
        colours = [SHADES**3] if settings.colours else []
        self.layout = Layout(taxonomy, rng)
        self.appearance = Appearance((*colours, *backbone_channels), taxonomy, rng)

    def features(self, seen: Seen, train: bool) -> list[Maps]:
        return (
            [colour_bins(seen.images), *seen.backbone] if self.settings.colours else seen.backbone
        )

    def opinions(
        self,
        features: list[Array],
        instances: Instances,
        anchors: Anchors,
        subjects: Int[Array, " subjects"],
        key: Array | None = None,
    ) -> Opinions:
        """With a key, channels drop out at random."""
        instances = instances._replace(boxes=instances.boxes / anchors.corner)
        can_act = jnp.asarray(self.taxonomy.is_subject)[instances.classes]
        pairs = Geometry.of(instances, can_act).pairs(subjects)
        drop = _dropout(self.settings.dropout, key)
        layout, of_pairs = self.layout(instances, pairs, drop)
        of_pairs = jax.lax.stop_gradient(of_pairs)
        correction = self.appearance(features, instances.boxes, pairs, of_pairs, drop)
        detected = jnp.where(pairs.valid, jnp.log(instances.scores), IMPOSSIBLE)
        answers = layout.answers + jnp.pad(detected, ((0, 0), (0, 2)))[..., None]
        return Opinions(pairs, layout._replace(answers=answers), correction)

    @property
    def belongs(self) -> Bool[np.ndarray, "roles verbs"]:
        return self.taxonomy.role_verbs[:, None] == np.arange(len(self.taxonomy.verbs))

    def verb_logits(self, logits: Logits) -> Float[Array, "subjects verbs"]:
        """A good answer to a role is evidence for its verb. A verb's two roles count half each."""
        evidence = jax.nn.logsumexp(logits.answers, 1)
        shares = self.belongs / np.maximum(self.belongs.sum(0), 1)
        return logits.verbs + jnp.matmul(evidence, shares, precision="highest")

    def judge(
        self,
        features: list[Array],
        instances: Instances,
        anchors: Anchors,
        settings: PredictSettings,
    ) -> Judgement:
        opinions = self.opinions(features, instances, anchors, jnp.arange(len(instances.scores)))
        logits = opinions.corrected(settings.appearance)
        detected = SUBJECT_SCORE_POWER * jnp.log(instances.scores)
        agent = detected[:, None] + jax.nn.log_sigmoid(self.verb_logits(logits))
        several = self.taxonomy.protocol.several_targets
        given_verb = (
            jax.nn.log_sigmoid(logits.answers) if several else jax.nn.log_softmax(logits.answers, 1)
        )
        choices = agent[:, None, self.taxonomy.role_verbs] + given_verb[:, :-1]
        return Judgement(agent, choices.transpose(2, 0, 1))


def colour_bins(images: UInt8[Array, "batch height width 3"]) -> Maps:
    """Each pixel, shared among its nearest colours. Their mean over a box is its histogram.

    A pixel counts as much as it is vivid, or a grey background would drown the rest.
    """
    pixels = images[:, ::COLOUR_STRIDE, ::COLOUR_STRIDE] / 255
    shades = jax.nn.relu(1 - abs(pixels[..., None] * (SHADES - 1) - np.arange(SHADES)))
    red, green, blue = jnp.unstack(shades, axis=3)
    bins = red[..., :, None, None] * green[..., None, :, None] * blue[..., None, None, :]
    return bins.reshape(*bins.shape[:3], -1) * jnp.ptp(pixels, -1, keepdims=True)


def _dropout(rate: float, key: Array | None) -> Dropout:
    if key is None or not rate:
        return lambda features: features
    uses = itertools.count()

    def drop(features: Array) -> Array:
        shape = len(features), *[1] * (features.ndim - 2), features.shape[-1]
        kept = jax.random.bernoulli(jax.random.fold_in(key, next(uses)), 1 - rate, shape)
        return features * kept / (1 - rate)

    return drop
