import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diabolo_jax.models.efficientdet.detector import top_candidates
from diabolo_jax.ops.nms import nms
from diabolo_jax.ops.top_cells import top_cells
from diabolo_jax.structures import Detections
from tests.labels import plain_iou

NMS = jax.jit(nms, static_argnums=(1, 2))
FORMS = [jax.jit(form, static_argnums=1) for form in (top_cells.plain, top_cells.cpu)]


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


@pytest.mark.parametrize(("shape", "count"), [((3, 2), 6), ((71, 1), 9), ((211, 13), 10)])
@given(st.integers(0, 10_000), st.sampled_from([1, 3, 1000]), st.sampled_from([-5, 0, 5]))
def test_the_top_cells_are_those_of_a_sort_even_among_ties(shape, count, seed, spread, offset):
    matrix = np.float32(np.random.default_rng(seed).normal(offset, spread, shape).round())
    matrix.flat[seed % matrix.size] = -np.inf
    for form in FORMS:
        places = np.asarray(form(matrix, count))
        assert len(set(places)) == count
        np.testing.assert_array_equal(matrix.flat[places], -np.sort(-matrix.ravel())[:count])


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
