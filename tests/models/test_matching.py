from functools import partial

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from diabolo_jax.models.efficientdet.anchors import Anchors
from diabolo_jax.models.efficientdet.matching import match
from diabolo_jax.ops.boxes import decode, encode
from tests.labels import make_labels, plain_iou

ANCHORS = Anchors(128, 128, 4.0)
MATCH = jax.jit(partial(match, ANCHORS, anchors_per_instance=8))


@st.composite
def boxes(draw):
    x, y = draw(st.floats(0, 120)), draw(st.floats(0, 120))
    return [x, y, draw(st.floats(x + 2, 128)), draw(st.floats(y + 2, 128))]


def test_d3_has_the_published_number_of_anchors():
    assert Anchors(896, 896, 4.0).boxes.shape == (150_381, 4)


@given(boxes(), boxes())
def test_decoding_undoes_encoding(box, anchor):
    box, anchor = np.float32(box), np.float32(anchor)
    np.testing.assert_allclose(decode(encode(box, anchor), anchor), box, atol=1e-3)


@given(boxes())
def test_the_neighbourhood_holds_the_best_of_all_anchors(box):
    overlaps = plain_iou(np.array(box), ANCHORS.boxes)
    best = MATCH(make_labels([box])).best.indices[0]
    assert overlaps[best[0]] >= overlaps.max() * (1 - 1e-3)


@given(st.lists(boxes(), min_size=1, max_size=6))
def test_an_anchor_goes_to_the_instance_it_overlaps_most(boxes):
    matches = jax.device_get(MATCH(make_labels(boxes)))
    overlaps = plain_iou(np.array(boxes)[:, None], ANCHORS.boxes)
    claimed = np.isin(np.arange(overlaps.shape[1]), matches.best.indices[: len(boxes), 0])
    clear = ~claimed & (np.abs(overlaps.max(0) - 0.5) > 1e-4)
    positive = matches.instances >= 0
    assert positive[claimed].all()
    assert (positive == (overlaps.max(0) >= 0.5))[clear].all()
    chosen = overlaps[matches.instances, np.arange(overlaps.shape[1])]
    np.testing.assert_allclose(
        chosen[clear & positive], overlaps.max(0)[clear & positive], atol=1e-4
    )


def test_a_small_box_gets_the_nearest_of_its_tied_anchors():
    matches = MATCH(make_labels([[66, 42, 71, 47]]))
    (anchor,) = ANCHORS.boxes[np.asarray(matches.instances) == 0]
    assert list((anchor[:2] + anchor[2:]) / 2) == [68, 44]


def test_anchors_on_a_crowd_are_no_background_and_no_instance():
    matches = MATCH(make_labels([[0, 0, 64, 128], [8, 8, 40, 40]], crowd=[0]))
    inside = (ANCHORS.boxes >= 0).all(1) & (ANCHORS.boxes[:, 2:] <= (64, 128)).all(1)
    assert set(np.unique(matches.instances)) == {-1, 1}
    assert (matches.ignored != (matches.instances == 1))[inside].all()
    assert not matches.ignored[ANCHORS.boxes[:, 0] > 64].any()
