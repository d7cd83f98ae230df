import json

import pytest

from data_pipelines.datasets.coco import COCO
from data_pipelines.errors import UserError
from tests.data_pipelines.own_labels import in_words, read, settings_for, write_photo

NAMES = {"classes": ["person", "cup", "cake"], "verbs": ["hold", "wave", "eat"]}


def labels(folder, classes, pairs, names=NAMES, photo="a.jpg"):
    write_photo(folder / photo)
    boxes = [{"bbox": [2 + at, 4, 30, 44], "category_id": id} for at, id in enumerate(classes)]
    keys = "subject_id", "category_id", "object_id"
    rows = [dict(zip(keys, pair, strict=True)) for pair in pairs]
    file = [{"file_name": "a.jpg", "img_id": 1, "annotations": boxes, "hoi_annotation": rows}]
    (folder / "train_mine.json").write_text(json.dumps(file))
    (folder / "names.json").write_text(json.dumps(names))
    taxonomy = str(folder / "names.json") if names else ""
    split = read(settings_for(folder / "train_mine.json", taxonomy=taxonomy))
    (scene,) = split.scenes
    return [split.taxonomy.classes[at] for at in scene.classes], in_words(scene, split.taxonomy)


@pytest.mark.parametrize(
    ("classes", "pairs", "names"),
    [
        ([1, 3], [(0, 3, 1), (0, 2, -1)], NAMES),
        (["1", "3"], [("0", "3", "1"), ("0", "2", "-1")], NAMES),
        ([0, 2], [(0, 3, 1), (0, 2, 0)], NAMES),
        ([1, 3], [(0, 2, 1), (0, 1, None)], NAMES | {"verbs": {"wave": [], "eat": ["target"]}}),
        ([1, 61], [(0, 3, 1), (0, 2, -1)], NAMES | {"classes": COCO.classes}),
        (["person", "cake"], [(0, "eat", 1), (0, "wave", -1)], None),
    ],
)
def test_numbers_are_named_by_the_taxonomy(tmp_path, classes, pairs, names):
    expected = ["person", "cake"], {(0, "eat", 1, -1), (0, "wave", -1, -1)}
    assert labels(tmp_path, classes, pairs, names) == expected


def test_photos_are_found_in_the_folder_of_the_files_part(tmp_path):
    assert labels(tmp_path, [1, 2], [(0, 1, 1)], photo="images/train/a.jpg")[0] == ["person", "cup"]


@pytest.mark.parametrize(
    ("classes", "pairs", "names", "message"),
    [
        ([1, 3], [(0, 3, 1)], None, r"its classes, .* number 1\. .*data\.taxonomy"),
        ([1, 3], [(0, 4, 1)], NAMES, r"its verbs, .* number 4\."),
        ([1, 3], [(0, 3, 2)], NAMES, "photo 1: the target of 'eat' is 2"),
    ],
)
def test_a_number_that_means_nothing_is_refused(tmp_path, classes, pairs, names, message):
    with pytest.raises(UserError, match=message):
        labels(tmp_path, classes, pairs, names)
