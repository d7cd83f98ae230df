"""The verbs and scoring rules of V-COCO and H2O, spelt as in their files."""

from bisect import bisect
from dataclasses import replace

from data_pipelines.errors import UserError
from data_pipelines.taxonomy import Category, Protocol, Taxonomy, Verb

# fmt: off
COCO_CLASSES = {
    1: "person", 2: "bicycle", 3: "car", 4: "motorcycle", 5: "airplane", 6: "bus", 7: "train",
    8: "truck", 9: "boat", 10: "traffic light", 11: "fire hydrant", 13: "stop sign",
    14: "parking meter", 15: "bench", 16: "bird", 17: "cat", 18: "dog", 19: "horse", 20: "sheep",
    21: "cow", 22: "elephant", 23: "bear", 24: "zebra", 25: "giraffe", 27: "backpack",
    28: "umbrella", 31: "handbag", 32: "tie", 33: "suitcase", 34: "frisbee", 35: "skis",
    36: "snowboard", 37: "sports ball", 38: "kite", 39: "baseball bat", 40: "baseball glove",
    41: "skateboard", 42: "surfboard", 43: "tennis racket", 44: "bottle", 46: "wine glass",
    47: "cup", 48: "fork", 49: "knife", 50: "spoon", 51: "bowl", 52: "banana", 53: "apple",
    54: "sandwich", 55: "orange", 56: "broccoli", 57: "carrot", 58: "hot dog", 59: "pizza",
    60: "donut", 61: "cake", 62: "chair", 63: "couch", 64: "potted plant", 65: "bed",
    67: "dining table", 70: "toilet", 72: "tv", 73: "laptop", 74: "mouse", 75: "remote",
    76: "keyboard", 77: "cell phone", 78: "microwave", 79: "oven", 80: "toaster", 81: "sink",
    82: "refrigerator", 84: "book", 85: "clock", 86: "vase", 87: "scissors", 88: "teddy bear",
    89: "hair drier", 90: "toothbrush",
}

_FIRST_OF_EACH_KIND = 1, 2, 10, 16, 27, 34, 44, 52, 62, 72, 78, 84
COCO_KINDS = {name: bisect(_FIRST_OF_EACH_KIND, id) - 1 for id, name in COCO_CLASSES.items()}
"""Each class's supercategory, by number: person, vehicle, outdoor, animal, accessory and so on."""

_OBJ, _INSTR, _BOTH = ("obj",), ("instr",), ("obj", "instr")

_VCOCO_ROLES = {
    "hold": _OBJ, "stand": (), "sit": _INSTR, "ride": _INSTR, "walk": (), "look": _OBJ,
    "hit": _BOTH, "eat": _BOTH, "jump": _INSTR, "lay": _INSTR, "talk_on_phone": _INSTR,
    "carry": _OBJ, "throw": _OBJ, "catch": _OBJ, "cut": _BOTH, "run": (),
    "work_on_computer": _INSTR, "ski": _INSTR, "surf": _INSTR, "skateboard": _INSTR, "smile": (),
    "drink": _INSTR, "kick": _OBJ, "point": _INSTR, "read": _OBJ, "snowboard": _INSTR,
}

_H2O_CATEGORIES = {
    Category("posture", exclusive=True): (
        "stand", "bend", "sit", "crouch", "lay", "other", "undet_pos",
    ),
    Category("motion", exclusive=True): (
        "still", "walk", "run", "ride", "board", "crawl", "jump/fall", "dance", "swim", "climb",
        "undet_motion",
    ),
    Category("object", targets="object"): (
        "hold", "lift", "carry_no_hands", "pull/push_soft", "manipulate", "point_sth", "use_on",
        "eat", "drink", "watch", "talk on phone", "smoke",
    ),
    Category("social", targets="person"): (
        "hug", "kiss", "handshake", "wave", "highfive", "fistbump", "thumbsup", "pat", "hold_sb",
        "pull_sb_soft", "carry", "point_sb", "act_on",
    ),
    Category("violent"): (
        "punch", "kick", "choke", "block", "pull/push_strong", "throw", "catch", "hit_with",
    ),
}
# fmt: on
_H2O_WITH_INSTRUMENT = {"point_sth", "use_on", "eat", "drink", "point_sb", "act_on", "hit_with"}

OTHER, _OTHER_ID = "other", 191
"""The class of all that COCO does not label. Its id is its place in H2O's `categories.json`."""

VCOCO = Taxonomy(
    name="vcoco",
    classes=tuple(COCO_CLASSES.values()),
    class_ids=tuple(COCO_CLASSES),
    verbs=tuple(Verb(name, Category("action"), roles) for name, roles in _VCOCO_ROLES.items()),
    protocol=Protocol(often_left_out=("point",)),
)

H2O = replace(
    VCOCO,
    name="h2o",
    verbs=tuple(
        Verb(name, category, _BOTH if name in _H2O_WITH_INSTRUMENT else _OBJ)
        for category, names in _H2O_CATEGORIES.items()
        for name in names
    ),
    protocol=Protocol(several_targets=True, keep_empty_boxes=True, count_absent_classes=True),
)

H2O_OBJECTNESS = replace(
    H2O,
    name="h2o-objectness",
    classes=(*H2O.classes, OTHER),
    class_ids=(*H2O.class_ids, _OTHER_ID),
)


def for_scenario(dataset: str, scenario: str) -> Taxonomy:
    """The taxonomy of "vcoco" or "h2o" under one of its scenarios."""
    scenarios = {
        "vcoco": {"original": VCOCO},
        "h2o": {"original": H2O, "objectness": H2O_OBJECTNESS},
    }[dataset]
    if scenario not in scenarios:
        raise UserError(f"{dataset} has no scenario {scenario!r}. Use {' or '.join(scenarios)}.")
    return scenarios[scenario]
