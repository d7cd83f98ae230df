"""Made-up labels of HICO-DET, written in each of its layouts."""

import json

import numpy as np
from scipy.io import savemat

from data_pipelines.datasets.coco import COCO_CLASSES
from data_pipelines.datasets.hico.taxonomy import HICO, PAIRS
from tests.data_pipelines.own_labels import write_photo

SIZE = 64, 48
RIDER, AGAIN, HORSE, TIE = [3, 2, 30, 44], [5, 2, 32, 44], [20, 20, 60, 46], [10, 10, 16, 22]
PHOTOS = [
    [(RIDER, HORSE, ("ride", "horse")), (AGAIN, HORSE, ("hold", "horse"))],
    [(RIDER, TIE, ("wear", "tie"))],
    [(RIDER, HORSE, ("sit_at", "dining table"))],
    [],
]
"""Boxes count from 1."""
VERBS = [*HICO.verb_indices]
COCO_IDS = {name: id for id, name in COCO_CLASSES.items()}


def name(part, index):
    return f"HICO_{part}2015_{index + 1:08}.jpg"


def write_ppdm(folder, photos=PHOTOS):
    for part, file, shift in (("train", "trainval", 1), ("test", "test", 0)):
        content = [
            {
                "file_name": name(part, index),
                "annotations": [
                    {"bbox": [corner - shift for corner in box], "category_id": COCO_IDS[label]}
                    for person, target, (_, thing) in pairs
                    for box, label in ((person, "person"), (target, thing))
                ],
                "hoi_annotation": [
                    {
                        "subject_id": 2 * at,
                        "object_id": 2 * at + 1,
                        "category_id": VERBS.index(verb) + 1,
                    }
                    for at, (_, _, (verb, _)) in enumerate(pairs)
                ],
            }
            for index, pairs in enumerate(photos)
        ]
        (folder / f"{file}_hico.json").write_text(json.dumps(content))
    return folder / "test_hico.json"


def write_lists(folder, photos=PHOTOS):
    objects = sorted(HICO.classes, reverse=True)
    annotation = [
        {
            "boxes_h": [pair[0] for pair in pairs],
            "boxes_o": [pair[1] for pair in pairs],
            "verb": [VERBS.index(pair[2][0]) for pair in pairs],
            "object": [objects.index(pair[2][1]) for pair in pairs],
        }
        for pairs in photos
    ]
    for part in ("train", "test"):
        content = {
            "filenames": [name(part, index) for index in range(len(photos))],
            "size": [SIZE] * len(photos),
            "annotation": annotation,
            "objects": [each.replace(" ", "_") for each in objects],
            "verbs": VERBS,
        }
        (folder / f"instances_{part}2015.json").write_text(json.dumps(content))
    return folder / "instances_test2015.json"


def _structs(fields, rows):
    structs = np.empty((1, len(rows)), [(field, object) for field in fields.split()])
    for at, row in enumerate(rows):
        structs[0, at] = tuple(row)
    return structs


def write_official(folder, photos=PHOTOS):
    def hoi(person, target, pair):
        boxes = (_structs("x1 y1 x2 y2", [box]) for box in (person, target))
        return PAIRS.index(pair) + 1, *boxes, np.array([[1, 1]]), 0

    fields, invisible = "id bboxhuman bboxobject connection invis", (1, [], [], [], 1)
    size = _structs("width height", [SIZE])
    labels = [_structs(fields, [invisible, *(hoi(*pair) for pair in pairs)]) for pairs in photos]
    content = {
        f"bbox_{part}": _structs(
            "filename size hoi", [(name(part, at), size, each) for at, each in enumerate(labels)]
        )
        for part in ("train", "test")
    }
    savemat(folder / "anno_bbox.mat", content)
    return folder / "anno_bbox.mat"


def write_tags(folder, photos=PHOTOS):
    table = np.full((len(PAIRS), len(photos)), -1.0)
    for index, pairs in enumerate(photos):
        table[[PAIRS.index(pair[2]) for pair in pairs], index] = 1
    names = np.array([[name("test", index)] for index in range(len(photos))], object)
    savemat(folder / "anno.mat", {"anno_test": table, "list_test": names})


LAYOUTS = write_official, write_ppdm, write_lists


def write_release(root, layout=write_lists, photos=PHOTOS):
    folder = root / "hico" / "hico_20160224_det"
    for part in ("train", "test"):
        for index in range(len(photos)):
            write_photo(folder / "images" / f"{part}2015" / name(part, index), SIZE)
    return layout(folder, photos)
