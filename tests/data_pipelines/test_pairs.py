"""Labels without photos."""

import json

import pytest

from data_pipelines.datasets.vcoco import VCOCO
from data_pipelines.errors import UserError
from data_pipelines.formats.pairs import read_pairs

COOK, KNIFE, CAKE = [0, 0, 100, 300], [90, 90, 120, 110], [100, 100, 200, 700]
CUTTING = {"boxes_h": [COOK] * 2, "boxes_o": [CAKE, KNIFE], "actions": [0, 1], "objects": [1, 0]}


def read(folder, encoding="utf-8", **changes):
    file = {
        "images": [7, 8],
        "annotations": [CUTTING, {key: [] for key in CUTTING}],
        "classes": ["cut obj", "cut instr"],
        "objects": ["knife", "cake"],
    }
    (folder / "pairs.json").write_text(json.dumps(file | changes), encoding)
    return list(read_pairs(folder / "pairs.json", VCOCO))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_box_that_repeats_is_one_instance(tmp_path, encoding):
    (scene,) = read(tmp_path, encoding)
    cut = [verb.name for verb in VCOCO.verbs].index("cut")
    assert (scene.id, scene.boxes.tolist()) == (7, [COOK, CAKE, KNIFE])
    assert [VCOCO.classes[each] for each in scene.classes] == ["person", "cake", "knife"]
    assert scene.interactions.tolist() == [[0, cut, -1, 2], [0, cut, 1, -1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": ["juggle obj", "cut instr"]}, "juggle_obj"),
        ({"images": [7]}, "do not agree"),
        ({"objects": ["knife"]}, "do not agree"),
        ({"annotations": 3}, "pairs"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **changes)
