"""A training state without a model."""

import numpy as np

from diabolo_jax.training.step import State


def state_at(step, size=4000):
    noise = np.random.default_rng(step).normal(size=(2, size)).astype(np.float32)
    count = np.array(step, np.int32)
    return State(count, {"w": noise[0]}, (), {"w": noise[1]}, {}, np.zeros((), np.int32))
