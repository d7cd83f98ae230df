"""EfficientDet (Tan et al., 2020): a backbone, a BiFPN, and a class and a box head on anchors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float
from numpy.random import Generator

from data_pipelines.batch import Labels
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.efficientdet.anchors import STRIDES, Anchors
from diabolo_jax.models.efficientdet.bifpn import BiFPN
from diabolo_jax.models.efficientdet.efficientnet import EfficientNet
from diabolo_jax.models.efficientdet.family import FAMILY
from diabolo_jax.models.efficientdet.losses import box_loss, class_loss
from diabolo_jax.models.efficientdet.matching import match
from diabolo_jax.models.efficientdet.towers import DenseHead
from diabolo_jax.models.interfaces import DetectorOutputs, Extents, Images, LossTerm, ObjectDetector
from diabolo_jax.models.layers import standardise
from diabolo_jax.ops.boxes import decode
from diabolo_jax.ops.dispatch import Maps
from diabolo_jax.ops.nms import nms
from diabolo_jax.ops.top_cells import top_cells
from diabolo_jax.settings import ModelSettings, PredictSettings
from diabolo_jax.structures import Detections

CLASS_PRIOR = 0.01


class DenseOutputs(NamedTuple):
    pyramid: list[Maps]
    class_logits: Float[Array, "batch anchors classes"]
    box_offsets: Float[Array, "batch anchors 4"]


class EfficientDet(ObjectDetector):
    def __init__(self, settings: ModelSettings, taxonomy: Taxonomy, rng: Generator) -> None:
        super().__init__(settings, taxonomy, rng)
        self.architecture = architecture = FAMILY[settings.detector]
        self.backbone = EfficientNet(architecture, rng)
        self.channels = self.backbone.channels
        self.bifpn = BiFPN(self.channels, architecture, rng)
        self.class_head = DenseHead(
            architecture, len(taxonomy.classes), rng, CLASS_PRIOR, "classes"
        )
        self.box_head = DenseHead(architecture, 4, rng)

    def __call__(
        self, images: Images, extents: Extents, dtype: DTypeLike, train: bool, key: Array | None
    ) -> DetectorOutputs:
        with jax.named_scope("backbone"):
            backbone = self.backbone(standardise(images).astype(dtype), train, key)
        with jax.named_scope("bifpn"):
            pyramid = self.bifpn(backbone, train)
        with jax.named_scope("class_and_box_heads"):
            dense = DenseOutputs(
                pyramid, self.class_head(pyramid, train), self.box_head(pyramid, train)
            )
        return DetectorOutputs(backbone, dense)

    @jax.named_scope("nms")
    def detect(
        self, outputs: DetectorOutputs, extent: Float[Array, "2"], settings: PredictSettings
    ) -> Detections:
        _, class_logits, box_offsets = outputs.raw
        anchors = jnp.asarray(self._anchors(outputs).boxes)
        candidates = top_candidates(class_logits, box_offsets, anchors, extent, settings.candidates)
        return nms(candidates, settings.max_instances, settings.nms_iou)

    @jax.named_scope("detection_losses")
    def losses(self, outputs: DetectorOutputs, labels: Labels) -> dict[str, LossTerm]:
        anchors = self._anchors(outputs)
        matches = match(anchors, labels, self.settings.anchors_per_instance)
        return {
            "class": class_loss(outputs.raw.class_logits, labels, matches),
            "box": box_loss(outputs.raw.box_offsets, anchors, labels, matches),
        }

    def _anchors(self, outputs: DetectorOutputs) -> Anchors:
        height, width = STRIDES[0] * np.array(outputs.backbone[0].shape[:2])
        return Anchors(height, width, self.architecture.anchor_scale)


def top_candidates(
    class_logits: Float[Array, "anchors classes"],
    box_offsets: Float[Array, "anchors 4"],
    anchors: Float[Array, "anchors 4"],
    extent: Float[Array, "2"],
    count: int,
) -> Detections:
    """The likeliest (anchor, class) pairs, best first, clipped to the photo's width and height."""
    places = top_cells(class_logits, count=min(count, class_logits.size))
    on_anchor, classes = jnp.divmod(places, class_logits.shape[1])
    boxes = jnp.clip(decode(box_offsets[on_anchor], anchors[on_anchor]), 0, jnp.tile(extent, 2))
    return Detections(boxes, classes, jax.nn.sigmoid(class_logits[on_anchor, classes]))
