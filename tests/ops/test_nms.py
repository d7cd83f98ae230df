import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from diabolo_jax.models.efficientdet.detector import top_candidates
from diabolo_jax.ops.nms import nms
from diabolo_jax.structures import Detections
from tests.labels import plain_iou

NMS = jax.jit(nms, static_argnums=(1, 2))


@given(st.integers(0, 10_000), st.sampled_from([5, 60]))
def test_nms_is_that_of_a_plain_loop(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 20, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(10, 30, (40, 2))]).astype(np.float32)
    classes, scores = rng.integers(0, 2, 40), np.linspace(0.9, 0.1, 40, dtype=np.float32)
    kept = []
    for i in range(40):
        if all(classes[i] != classes[j] or plain_iou(boxes[i], boxes[j]) <= 0.5 for j in kept):
            kept.append(i)
    kept = kept[:count]

    found = NMS(Detections(boxes, classes, scores), count, 0.5)
    np.testing.assert_array_equal(found.boxes[: len(kept)], boxes[kept])
    np.testing.assert_array_equal(found.scores, np.pad(scores[kept], (0, count - len(kept))))


def test_the_candidates_lose_none_of_the_best_pairs():
    logits = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    logits[7] += 5
    anchors = np.tile(np.float32([-5, 2, 30, 8]), (50, 1))
    inputs = jax.device_put((logits, np.zeros((50, 4)), anchors, np.array([20.0, 20.0])))
    found = top_candidates(*inputs, 10)
    order = np.argsort(-logits.ravel())[:10]
    np.testing.assert_allclose(found.scores, jax.nn.sigmoid(logits.ravel()[order]), rtol=1e-6)
    np.testing.assert_array_equal(found.classes, order % 4)
    np.testing.assert_allclose(found.boxes[0], [0, 2, 20, 8])
