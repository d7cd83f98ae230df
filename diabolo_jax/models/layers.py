"""Linear layers whose weights NumPy draws: JAX would compile a program for each of their shapes."""

import math
from types import SimpleNamespace
from typing import Literal, cast

import jax
import numpy as np
from flax import nnx
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from diabolo_jax.ops.pointwise import biased_pointwise_conv

Axis = Literal["classes", "verbs", "roles"] | None
"""What a weight's last axis runs over. `init` then carries it to another taxonomy by name."""


IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


def standardise(images: Array) -> Array:
    return (images - IMAGENET_MEAN) / IMAGENET_DEVIATION


def random_kernel(
    shape: tuple[int, ...], deviation: float, rng: Generator, axis: Axis = None
) -> nnx.Param:
    return nnx.Param(rng.standard_normal(shape, np.float32) * np.float32(deviation), axis=axis)


def linear(inputs: int, outputs: int, rng: Generator, gain: float = 1.0) -> nnx.Linear:
    kernel = random_kernel((inputs, outputs), gain * inputs**-0.5, rng).get_value()
    return nnx.Linear(
        inputs,
        outputs,
        kernel_init=lambda *_: kernel,
        bias_init=lambda *_: np.zeros(outputs, np.float32),
        rngs=cast(nnx.Rngs, SimpleNamespace(params=tuple)),
    )


def layer_norm(features: Array) -> Array:
    return jax.nn.standardize(features, epsilon=1e-4)


class OutputLayer(nnx.Module):
    """A linear map to float32 logits of any shape, which start at the probability `prior`."""

    def __init__(
        self,
        inputs: int,
        outputs: tuple[int, ...],
        rng: Generator,
        deviation: float = 0.01,
        prior: float = 0.5,
        axis: Axis = None,
    ) -> None:
        self.kernel = random_kernel((inputs, *outputs), deviation, rng, axis)
        self.bias = nnx.Param(
            np.full(outputs, math.log(prior / (1 - prior)), np.float32), axis=axis
        )

    def __call__(self, features: Float[Array, "*places inputs"]) -> Float[Array, "..."]:
        kernel, bias = self.kernel.get_value(), self.bias.get_value()
        matrix = kernel.reshape(len(kernel), bias.size)
        outputs = biased_pointwise_conv(features, matrix, bias.ravel())
        return outputs.reshape(*features.shape[:-1], *bias.shape)
