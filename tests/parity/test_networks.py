"""DETR and SigLIP 2 give what `transformers` gives, with the published weights."""

import jax
import numpy as np
import pytest
from flax import nnx

from diabolo_jax.checkpoints.pretrained import DETR, SIGLIP, fetch
from diabolo_jax.inference.phrases.text import encode_text, tokenise
from diabolo_jax.models.detr.network import DetrNetwork
from diabolo_jax.models.siglip.towers import GRID, ImageTower
from diabolo_jax.models.weights import with_weights
from tests.parity import inputs

pytestmark = pytest.mark.parity


def run(function, kind, network, *arguments):
    module, weights = nnx.eval_shape(lambda: kind(nnx.Rngs(0))), network.read(*fetch(network))
    return jax.jit(lambda weights, *rest: function(with_weights(module, weights), *rest))(
        weights, *arguments
    )


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.ptp(theirs))


def test_detr_on_padded_images(ask_peer):
    theirs = ask_peer("detr", DETR.address, module="peer_networks")
    images, extents = inputs.signed_images(256), inputs.extents(256)
    logits, boxes = run(DetrNetwork.__call__, DetrNetwork, DETR, images, extents)
    assert_close(logits, theirs["logits"])
    assert_close(boxes, theirs["boxes"])


def test_siglips_tokens_and_both_towers(ask_peer):
    def whole_image(tower, images):
        return jax.vmap(tower.head, (0, None))(tower(images), np.ones((1, GRID * GRID)))[:, 0]

    theirs = ask_peer("siglip", SIGLIP.address, module="peer_networks")
    np.testing.assert_array_equal(tokenise(inputs.PHRASES), theirs["tokens"])
    assert_close(run(whole_image, ImageTower, SIGLIP, inputs.signed_images(224)), theirs["image"])
    lengths = np.linalg.norm(theirs["text"], axis=1, keepdims=True)
    assert_close(encode_text(inputs.PHRASES), theirs["text"] / lengths)
