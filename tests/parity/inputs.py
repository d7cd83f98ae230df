"""Seeded weights, images and labels that both sides can make for themselves, with NumPy alone."""

import zlib

import numpy as np

CLASS_SLOTS = 90
PHRASES = ("A person riding a horse", "señora  sosteniendo un 傘.", "waving " * 70)


def random_tensor(name, shape):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if name.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    if len(shape) == 4:
        values = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
    elif name.endswith(("weight", "running_var")):
        values = rng.uniform(0.7, 1.3, shape)
    elif name.endswith("edge_weights"):
        values = rng.uniform(-0.2, 2, shape)
    else:
        values = rng.normal(-3 if name == "class_net.predict.conv_pw.bias" else 0, 0.1, shape)
    return values.astype(np.float32)


def images(size):
    """Blocks of colour under noise, so that every level of the pyramid has something to see."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 200, (2, size // 32, size // 32, 3)).repeat(32, 1).repeat(32, 2)
    return (blocks + rng.integers(0, 56, blocks.shape)).astype(np.uint8)


def signed_images(size):
    return images(size).astype(np.float32) / 127.5 - 1


def boxes_and_classes(size):
    """None is so small that anchors tie: there effdet takes the first, and we the nearest."""
    rng = np.random.default_rng(1)
    corners = rng.uniform(0, size / 2, (2, 6, 2))
    sizes = rng.uniform(36, size / 2, (2, 6, 1)) * rng.uniform(0.8, 1, (2, 6, 2))
    boxes = np.concatenate([corners, corners + sizes], -1).astype(np.float32)
    return boxes, rng.integers(0, CLASS_SLOTS, (2, 6))


def extents(size):
    return np.array([[size, size * 0.75], [size * 0.6, size]], np.float32)
