"""H2O's verbs and scoring rules, spelt as in its files."""

from dataclasses import replace

from data_pipelines.datasets.coco import COCO
from data_pipelines.taxonomy import Category, Protocol, Verb

# fmt: off
_CATEGORIES = {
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
_WITH_INSTRUMENT = {"point_sth", "use_on", "eat", "drink", "point_sb", "act_on", "hit_with"}

OTHER, _OTHER_ID = "other", 191
"""The class of all that COCO does not label. Its id is its place in H2O's `categories.json`."""

H2O = replace(
    COCO,
    name="h2o",
    verbs=tuple(
        Verb(name, category, ("obj", "instr") if name in _WITH_INSTRUMENT else ("obj",))
        for category, names in _CATEGORIES.items()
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
SCENARIOS = {"original": H2O, "objectness": H2O_OBJECTNESS}
