"""Padded training labels for hand-made scenes."""

import jax
import numpy as np

from data_pipelines.settings import DataSettings
from data_pipelines.training_labels import to_labels
from tests.data_pipelines.made_up import TAXONOMY, make_scene


def make_labels(boxes=(), classes=None, rows=(), *, slots=6, **flags):
    scene = make_scene(boxes, classes, rows, width=128, height=128, **flags)
    labels = to_labels(scene, TAXONOMY, DataSettings(max_instances=slots, max_interactions=8))
    return jax.device_put(labels)


def stack(*labels):
    return jax.tree.map(lambda *parts: np.stack(parts), *labels)


def plain_iou(a, b):
    shared = np.clip(
        np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0, None
    )
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared.prod(-1) / (areas - shared.prod(-1))
