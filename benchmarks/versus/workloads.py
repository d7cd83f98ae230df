"""The rows of the comparison, and the inputs that both sides are given. Needs only NumPy."""

from typing import Literal, NamedTuple

import numpy as np

CLASSES = 80
INSTANCES = 8
"""In each training image, which is about COCO's mean."""


class Row(NamedTuple):
    work: Literal["predict", "train", "forward"]
    detector: str
    size: int
    batch: int
    peers: tuple[str, ...] = ("eager", "compiled")
    """Each is timed, and the fastest counts."""
    pairing: Literal["embedding", "learned"] = "embedding"


ROWS = {
    "cpu": {
        "predict_d0": Row("predict", "d0", 512, 1),
        "predict_d3": Row("predict", "d3", 896, 1),
        "train_d0": Row("train", "d0", 256, 8),
        "train_d0_learned": Row("train", "d0", 256, 8, pairing="learned"),
        "predict_d0_onnx": Row("forward", "d0", 512, 1, ("onnx",)),
        "predict_pretrained": Row("predict", "detr", 896, 1),
    },
    "cuda": {
        "gpu_predict_d0": Row("predict", "d0", 512, 1),
        "gpu_predict_d3": Row("predict", "d3", 896, 1),
        "gpu_predict_d0_batch32": Row("predict", "d0", 512, 32),
        "gpu_predict_d3_batch32": Row("predict", "d3", 896, 32),
        "gpu_predict_pretrained": Row("predict", "detr", 896, 1),
        "gpu_train_d0": Row("train", "d0", 512, 16),
        "gpu_train_d3": Row("train", "d3", 896, 6),
    },
}


def pixels(*shape: int) -> np.ndarray:
    """Blocks of colour under noise, which give NMS clusters of candidates at every scale."""
    rng = np.random.default_rng(0)
    *batch, height, width = shape
    blocks = rng.integers(0, 200, (*batch, height // 32, width // 32, 3), np.uint8)
    blocks = blocks.repeat(32, -2).repeat(32, -3)
    return blocks + rng.integers(0, 56, blocks.shape, np.uint8)


def photo() -> np.ndarray:
    """A single photo starts at COCO's usual size. A batch starts resized, as a loader gives it."""
    return pixels(480, 640)


def boxes_and_classes(row: Row) -> tuple[np.ndarray, np.ndarray]:
    """The first three instances of each image are people."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 0.5, (row.batch, INSTANCES, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(0.05, 0.5, corners.shape)], -1)
    classes = rng.integers(1, CLASSES, (row.batch, INSTANCES)) * (np.arange(INSTANCES) >= 3)
    return (boxes * row.size).astype(np.float32), classes.astype(np.int32)
