import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from diabolo_jax.evaluation.detection import BoxScore, score_detections
from tests.evaluation.cases import CUP, PERSON, PLAIN, detections, random_case, scene, square


def coco_entry(photo, box, label, **more):
    x1, y1, x2, y2 = box
    return {"image_id": photo, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1]} | more


@pytest.mark.parametrize("seed", range(3))
def test_map_is_that_of_an_ordinary_pycocotools_run(seed):
    scenes, rows = random_case(seed, PLAIN)
    rng = np.random.default_rng(seed)
    found = [(photo, box, rng.integers(2), rng.random()) for photo, box, *_ in rows]
    found = [each for each in found if each[1][2] > each[1][0] and each[1][3] > each[1][1]]
    boxes = [
        coco_entry(each.id, box, label, iscrowd=int(crowd), area=1)
        for each in scenes
        for box, label, crowd in zip(each.boxes.tolist(), each.classes, each.crowd, strict=True)
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": each.id} for each in scenes],
        "categories": [{"id": PERSON}, {"id": CUP}],
        "annotations": [box | {"id": n} for n, box in enumerate(boxes, start=1)],
    }
    truth.createIndex()
    results = truth.loadRes([coco_entry(*each[:3], score=each[3]) for each in found])
    peer = COCOeval(truth, results, "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()

    ours = score_detections(detections(found), scenes, PLAIN)
    assert ours.map > 0
    assert [ours.map, ours.ap50] == pytest.approx(100 * peer.stats[:2])


def test_ids_of_any_kind_are_kept_and_nothing_is_printed(capsys):
    scenes = [scene([PERSON], id=id) for id in (0, "a", 2**70)]
    found = detections([(each.id, square(0), PERSON, 0.5) for each in scenes])
    assert score_detections(found, scenes, PLAIN).per_class == {
        "person": BoxScore(0, pytest.approx(100), pytest.approx(100)),
        "cup": BoxScore("cup-7", None, None),
    }
    assert capsys.readouterr() == ("", "")


def test_no_detections_score_zero():
    assert score_detections(detections([]), [scene([PERSON])], PLAIN).map == 0


def test_tied_detections_give_the_same_result_in_any_order():
    found = [(1, square(0), PERSON, 0.5), (1, square(3), PERSON, 0.5)]
    one, other = (
        score_detections(detections(each), [scene([PERSON])], PLAIN)
        for each in (found, found[::-1])
    )
    assert one == other
