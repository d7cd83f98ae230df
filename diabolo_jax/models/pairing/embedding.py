"""The paper's pairing: dense over the grid, projected only at the anchors that matter."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int
from numpy.random import Generator

from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.detection.anchors import ANCHORS_PER_CELL, Anchors, BestAnchors
from diabolo_jax.detection.nms import Instances
from diabolo_jax.models.family import Architecture
from diabolo_jax.models.heads import Cells, Tower
from diabolo_jax.models.layers import Projection
from diabolo_jax.models.pairing.interface import Judgement, Pairing, Seen
from diabolo_jax.models.pointwise import pointwise
from diabolo_jax.settings import ModelSettings, PredictSettings

BLOCKS = 2
VERB_PRIOR = 0.05


class Readings(NamedTuple):
    """What the branch says about some anchors or instances. All but the embeddings are logits."""

    active: Float[Array, "*places verbs"]
    passive: Float[Array, "*places roles"]
    presence: Float[Array, "*places roles"]
    embeddings: Float[Array, "*places dim roles"]


def squared_distances(points: Float[Array, "points dim"]) -> Float[Array, "points points"]:
    """From the Gram matrix, which needs no array of pairwise differences."""
    lengths = jnp.square(points).sum(-1)
    gram = jnp.matmul(points, points.T, precision="highest")
    return jnp.maximum(lengths[:, None] + lengths - 2 * gram, 0)


class EmbeddingPairing(Pairing):
    def __init__(
        self,
        settings: ModelSettings,
        taxonomy: Taxonomy,
        architecture: Architecture,
        backbone_channels: tuple[int, ...],
        rng: Generator,
    ) -> None:
        super().__init__(settings, taxonomy, architecture, backbone_channels, rng)
        width, size = architecture.width, settings.embedding_size
        verbs, roles = len(taxonomy.verbs), len(taxonomy.roles)
        self.tower = Tower(width, BLOCKS, rng)
        self.active = Projection(width, (ANCHORS_PER_CELL, verbs), rng, prior=VERB_PRIOR)
        self.passive = Projection(width, (ANCHORS_PER_CELL, roles), rng, prior=VERB_PRIOR)
        self.presence = Projection(width, (ANCHORS_PER_CELL, roles), rng)
        self.embeddings = Projection(width, (ANCHORS_PER_CELL, size, roles), rng)

    def features(self, seen: Seen, train: bool) -> Cells:
        return self.tower(seen.pyramid, train)

    def judge(
        self, features: Array, instances: Instances, anchors: Anchors, settings: PredictSettings
    ) -> Judgement:
        best = anchors.best(instances.boxes, self.settings.anchors_per_instance)
        return geometric_means(self.at_instances(features, best), instances, self.taxonomy)

    @property
    def projections(self) -> tuple[Projection, ...]:
        return self.active, self.passive, self.presence, self.embeddings

    def at_anchors(
        self, cells: Float[Array, "cells channels"], anchors: Int[Array, "instances best"]
    ) -> Readings:
        """Each anchor's features go in its own shape's slot, so one product serves all shapes."""
        features = cells[anchors // ANCHORS_PER_CELL]
        shapes = jax.nn.one_hot(anchors % ANCHORS_PER_CELL, ANCHORS_PER_CELL)
        return self._project(shapes[..., None] * features[..., None, :], shapes, cells.dtype)

    def at_instances(self, cells: Float[Array, "cells channels"], best: BestAnchors) -> Readings:
        """The mean over each instance's anchors. It is taken first, as the projection is linear."""
        features = cells[best.indices // ANCHORS_PER_CELL]
        shapes = jax.nn.one_hot(best.indices % ANCHORS_PER_CELL, ANCHORS_PER_CELL)
        shapes *= best.weights[..., None]
        by_shape = (shapes[..., None] * features[..., None, :]).sum(1)
        return self._project(by_shape, shapes.sum(1), cells.dtype)

    def _project(
        self,
        features: Float[Array, "*places shapes channels"],
        shapes: Float[Array, "*places shapes"],
        dtype: jnp.dtype,
    ) -> Readings:
        flat = features.astype(dtype).reshape(*shapes.shape[:-1], -1)

        def project(projection: Projection) -> Array:
            kernel, bias = projection.kernel.get_value(), projection.bias.get_value()
            matrix = kernel.swapaxes(0, 1).reshape(flat.shape[-1], bias[0].size)
            outputs = pointwise(flat, matrix, jnp.float32)
            biases = jnp.tensordot(shapes, bias, 1, precision="highest")
            return outputs.reshape(biases.shape) + biases

        return Readings(*map(project, self.projections))


def geometric_means(readings: Readings, instances: Instances, taxonomy: Taxonomy) -> Judgement:
    """Six factors make a triplet and three a verb without a target; roots put them on a par."""
    detected = jnp.log(instances.scores)
    agent = detected[:, None] + jax.nn.log_sigmoid(readings.active)
    acting = agent[:, taxonomy.role_verbs].T
    as_subject = acting + jax.nn.log_sigmoid(readings.presence).T
    as_target = detected + jax.nn.log_sigmoid(readings.passive).T
    distances = jnp.sqrt(jax.vmap(squared_distances, -1)(readings.embeddings))
    paired = (as_subject[:, :, None] + as_target[:, None] - distances) / 6
    alone = (acting + jax.nn.log_sigmoid(-readings.presence).T) / 3
    return Judgement(agent, jnp.concatenate([paired, alone[..., None]], -1))
