"""The exponential moving average (EMA) of the weights, which is what is evaluated and exported."""

import jax.numpy as jnp
from jax import Array

from diabolo_jax.checkpoints.packing import Vectors

DECAY = 0.9998


def update_ema(ema: Vectors, latest: Vectors, step: Array) -> Vectors:
    """It spans about the last tenth of the run so far, so it never lags far behind.

    Batch-norm statistics share it, and so always belong to the same steps as the weights.
    """
    rate = jnp.maximum(1 - DECAY, 9 / (step + 9))
    return {group: old + rate * (latest[group] - old) for group, old in ema.items()}
