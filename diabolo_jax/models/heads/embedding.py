"""The paper's interaction branch: dense, and projected only at the anchors that matter."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from data_pipelines.batch import Labels
from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.efficientdet.anchors import ANCHORS_PER_CELL, Anchors
from diabolo_jax.models.efficientdet.detector import EfficientDet
from diabolo_jax.models.efficientdet.matching import match
from diabolo_jax.models.efficientdet.towers import Cells, Tower
from diabolo_jax.models.heads.embedding_losses import (
    presence_loss,
    pull_loss,
    push_loss,
    squared_distances,
    verb_loss,
)
from diabolo_jax.models.heads.targets import groups, interaction_targets
from diabolo_jax.models.interfaces import (
    DetectorOutputs,
    Extents,
    Features,
    Images,
    InteractionHead,
    LossTerm,
    ObjectDetector,
    RegionFeatures,
    Scores,
)
from diabolo_jax.models.layers import OutputLayer
from diabolo_jax.ops.padding import on_used_slots
from diabolo_jax.ops.pointwise import pointwise_conv
from diabolo_jax.settings import ModelSettings, PredictSettings, Settings
from diabolo_jax.structures import Detections

BLOCKS = 2
VERB_PRIOR = 0.05


class AnchorRegions(NamedTuple):
    """Each box's best anchors: the features of its cell, and its shape, one-hot."""

    features: Float[Array, "instances best channels"]
    shapes: Float[Array, "instances best shapes"]
    weights: Float[Array, "instances best"]
    anchors: Anchors


class AnchorFeatures(RegionFeatures):
    """The branch's convolutional blocks, on EfficientDet's feature pyramid."""

    def __init__(self, settings: ModelSettings, detector: ObjectDetector, rng: Generator) -> None:
        super().__init__(settings, detector, rng)
        if not isinstance(detector, EfficientDet):
            raise UserError("The embedding head needs an EfficientDet. Set model.pairing=learned.")
        self.architecture = detector.architecture
        self.tower = Tower(self.architecture.width, BLOCKS, rng)

    def __call__(
        self, images: Images, extents: Extents, outputs: DetectorOutputs, train: bool
    ) -> Cells:
        with jax.named_scope("interaction_tower"):
            return self.tower(outputs.raw.pyramid, train)

    def pool(self, encoded: Array, boxes: Float[Array, "instances 4"], side: int) -> AnchorRegions:
        anchors = Anchors(side, side, self.architecture.anchor_scale)
        best = anchors.best(boxes, self.settings.anchors_per_instance)
        cells, shape = jnp.divmod(best.indices, ANCHORS_PER_CELL)
        shapes = jax.nn.one_hot(shape, ANCHORS_PER_CELL, dtype=encoded.dtype)
        return AnchorRegions(encoded[cells], shapes, best.weights, anchors)


class BranchOutputs(NamedTuple):
    """At some anchors or instances. All but the embeddings are logits."""

    active: Float[Array, "*places verbs"]
    passive: Float[Array, "*places roles"]
    presence: Float[Array, "*places roles"]
    embeddings: Float[Array, "*places dim roles"]


class EmbeddingHead(InteractionHead):
    region_features = AnchorFeatures

    def __init__(
        self, settings: ModelSettings, taxonomy: Taxonomy, regions: AnchorFeatures, rng: Generator
    ) -> None:
        super().__init__(settings, taxonomy, regions, rng)
        output, shapes = partial(OutputLayer, regions.architecture.width, rng=rng), ANCHORS_PER_CELL
        verbs, roles = len(taxonomy.verbs), len(taxonomy.roles)
        self.active = output((shapes, verbs), prior=VERB_PRIOR, axis="verbs")
        self.passive = output((shapes, roles), prior=VERB_PRIOR, axis="roles")
        self.presence = output((shapes, roles), axis="roles")
        self.embeddings = output((shapes, settings.embedding_size, roles), axis="roles")

    def __call__(
        self, detections: Detections, features: Features, settings: PredictSettings
    ) -> Scores:
        return triplet_scores(
            self.at_instances(features.at(detections.boxes)), detections, self.taxonomy
        )

    def losses(
        self,
        detections: Detections | None,
        features: Features,
        labels: Labels,
        settings: Settings,
        key: Array,
    ) -> dict[str, LossTerm]:
        anchors = features.at(labels.boxes).anchors
        matched = match(anchors, labels, self.settings.anchors_per_instance).best
        # Where nobody's verbs are known, as after some crops, nor is anything of the objects.
        informative = labels.has_verbs & labels.labelled.any()
        weights = matched.weights * (labels.is_instance & informative)[:, None]

        def on_first(count: int) -> dict[str, LossTerm]:
            fields = "boxes", "classes", "crowd", "labelled"
            first = labels._replace(**{name: getattr(labels, name)[:count] for name in fields})
            return self._losses(features, first, weights[:count], settings)

        return on_used_slots(on_first, (labels.classes != NONE) & informative)

    def _losses(
        self,
        features: Features,
        labels: Labels,
        weights: Float[Array, "instances anchors"],
        settings: Settings,
    ) -> dict[str, LossTerm]:
        regions, targets = features.at(labels.boxes), interaction_targets(labels, self.taxonomy)
        active, passive, presence, embeddings = self.at_anchors(regions)
        verb_weights = weights
        if settings.loss.verb_anchors == "interacting":
            verb_weights *= (targets.active.any(1) | targets.passive.any(1))[:, None]
        does, together = (
            targets.active[:, self.taxonomy.role_verbs],
            jax.vmap(groups)(targets.pairs),
        )
        unknown = jnp.asarray(self.taxonomy.is_subject)[labels.classes] & ~labels.labelled
        pull = partial(pull_loss, weights=weights, settings=settings.loss)
        push = partial(push_loss, weights=weights, unknown=unknown, settings=settings.loss)
        return {
            "active": verb_loss(active, targets.active, verb_weights * labels.labelled[:, None]),
            "passive": verb_loss(passive, targets.passive, verb_weights),
            "presence": presence_loss(presence, targets.presence, does, weights),
            "pull": jax.vmap(pull, (-1, 0))(embeddings, together),
            "push": jax.vmap(push, (-1, 0, -1))(embeddings, together, does),
        }

    def at_anchors(self, regions: AnchorRegions) -> BranchOutputs:
        features, shapes = regions.features, regions.shapes
        return self._project(shapes[..., None] * features[:, :, None], shapes)

    def at_instances(self, regions: AnchorRegions) -> BranchOutputs:
        """The mean over each instance's anchors. It is taken first, as the projection is linear."""
        shares = regions.shapes * regions.weights[..., None]
        features = jnp.matmul(shares.mT, regions.features, precision="highest")
        return self._project(features.astype(regions.features.dtype), shares.sum(1))

    def _project(
        self,
        features: Float[Array, "*places shapes channels"],
        shapes: Float[Array, "*places shapes"],
    ) -> BranchOutputs:
        """Features are in the slot of their anchor's shape, so one product serves all shapes."""
        flat = features.reshape(*shapes.shape[:-1], -1)

        def through(layer: OutputLayer) -> Array:
            kernel, bias = layer.kernel.get_value(), layer.bias.get_value()
            matrix = kernel.swapaxes(0, 1).reshape(flat.shape[-1], bias[0].size)
            biases = jnp.tensordot(shapes, bias, 1, precision="highest")
            return pointwise_conv(flat, matrix, dtype=jnp.float32).reshape(biases.shape) + biases

        return BranchOutputs(
            *map(through, (self.active, self.passive, self.presence, self.embeddings))
        )


def triplet_scores(outputs: BranchOutputs, detections: Detections, taxonomy: Taxonomy) -> Scores:
    """Six factors make a triplet and three a verb without a target; roots put them on a par."""
    detected = jnp.log(detections.scores)
    agent = detected[:, None] + jax.nn.log_sigmoid(outputs.active)
    acting = agent[:, taxonomy.role_verbs].T
    as_subject = acting + jax.nn.log_sigmoid(outputs.presence).T
    as_target = detected + jax.nn.log_sigmoid(outputs.passive).T
    distances = jnp.sqrt(jax.vmap(squared_distances, -1)(outputs.embeddings))
    paired = (as_subject[:, :, None] + as_target[:, None] - distances) / 6
    alone = (acting + jax.nn.log_sigmoid(-outputs.presence).T) / 3
    return Scores(agent, jnp.concatenate([paired, alone[..., None]], -1))
