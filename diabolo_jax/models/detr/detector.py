"""DETR as an `ObjectDetector`. Its weights are the published ones, and never change."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float
from numpy.random import Generator

from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.models.detr.network import QUERIES, DetrNetwork
from diabolo_jax.models.interfaces import DetectorOutputs, Extents, Images, ObjectDetector
from diabolo_jax.models.layers import standardise
from diabolo_jax.ops.nms import nms
from diabolo_jax.ops.top_k import top_k
from diabolo_jax.settings import ModelSettings, PredictSettings
from diabolo_jax.structures import Detections

LEAST_SCORE = 0.05
"""Below it a query has found nothing. Every query gives a box even so."""


class Detr(ObjectDetector):
    """It finds the classes that are named as COCO's are, always in float32."""

    channels = ()

    def __init__(self, settings: ModelSettings, taxonomy: Taxonomy, rng: Generator) -> None:
        super().__init__(settings, taxonomy, rng)
        ids = {name: id for id, name in COCO_CLASSES.items()}
        self.coco_ids = tuple(ids.get(name.casefold(), 0) for name in taxonomy.classes)
        self.pretrained = nnx.eval_shape(lambda: DetrNetwork(nnx.Rngs(0)))

    def __call__(
        self, images: Images, extents: Extents, dtype: DTypeLike, train: bool, key: Array | None
    ) -> DetectorOutputs:
        return DetectorOutputs([], self.pretrained(standardise(images), extents))

    def detect(
        self, outputs: DetectorOutputs, extent: Float[Array, "2"], settings: PredictSettings
    ) -> Detections:
        logits, boxes = outputs.raw
        ids = np.array(self.coco_ids)
        chances = jax.nn.softmax(logits)[:, ids] * (ids > 0)
        scores, order = top_k(chances.max(1), QUERIES)
        centres, halves = boxes[order, :2], boxes[order, 2:] / 2
        corners = jnp.concatenate([centres - halves, centres + halves], 1).clip(0, 1)
        candidates = (
            corners * jnp.tile(extent, 2),
            chances.argmax(1)[order],
            scores * (scores > LEAST_SCORE),
        )
        return nms(Detections(*candidates), settings.max_instances, settings.nms_iou)
