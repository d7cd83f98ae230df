from dataclasses import replace

import jax
import numpy as np
from flax import nnx

from diabolo_jax.models.efficientdet.efficientnet import EfficientNet
from diabolo_jax.models.efficientdet.family import FAMILY, Stage
from diabolo_jax.models.weights import weights_of, with_weights


def test_remat_gives_the_same_loss_gradients_and_statistics_in_less_memory():
    rng = np.random.default_rng(0)
    deep = replace(FAMILY["tiny"], stem=8, stages=(Stage(5, 3, 1, 6, 8),), drop_path=0.5)
    model, images = EfficientNet(deep, rng), rng.standard_normal((4, 128, 128, 3), np.float32)
    wanted = rng.standard_normal((4, 64, 64, 8), np.float32)

    def outcome(remat):
        def loss(weights, images):
            network = with_weights(model, weights)
            network.set_attributes(remat=remat)
            error = network(images, True, jax.random.key(0))[-1] - wanted
            return (error**2).mean(), weights_of(network, nnx.BatchStat)

        inputs = weights_of(model, nnx.Param), images
        step = jax.jit(jax.value_and_grad(loss, has_aux=True)).lower(*inputs).compile()
        return jax.tree.leaves(step(*inputs)), step.memory_analysis().temp_size_in_bytes

    (kept, more), (recomputed, less) = outcome(False), outcome(True)
    for ours, theirs in zip(recomputed, kept, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)
    assert less < more / 2
