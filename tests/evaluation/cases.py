"""Small labelled scenes and predictions, written out or drawn from a seed."""

import random
from dataclasses import replace

import numpy as np

from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Category, Protocol, Taxonomy, Verb
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions

NAN = float("nan")
NO_BOX = [NAN] * 4
PERSON, CUP = 0, 1
HOLD, SMILE, CUT, HUG = range(4)
HOLD_OBJ, CUT_OBJ, CUT_INSTR, HUG_OBJ = range(4)

PLAIN = Taxonomy(
    name="plain",
    classes=("person", "cup"),
    class_ids=(0, "cup-7"),
    verbs=(
        Verb("hold", Category("manual"), ("obj",)),
        Verb("smile", Category("social", "person")),
        Verb("cut", Category("manual"), ("obj", "instr")),
        Verb("hug", Category("social", "person"), ("obj",)),
    ),
)
SEVERAL = replace(
    PLAIN, protocol=Protocol(several_targets=True, keep_empty_boxes=True, count_absent_classes=True)
)


def square(place):
    """One of a row of boxes that do not touch."""
    return [20.0 * place, 10.0, 20.0 * place + 16, 26.0]


def scene(classes, interactions=(), id=1, boxes=None, **fields):
    boxes = np.reshape(boxes or [square(i) for i in range(len(classes))], (-1, 4)).astype(float)
    unset = np.zeros(len(classes), bool)
    defaults = {
        "areas": np.ones(len(classes)),
        "crowd": unset,
        "ignored": unset,
        "labelled": np.array(classes) == PERSON,
    }
    return Scene(
        id=id,
        image=None,
        width=128,
        height=96,
        boxes=boxes,
        classes=np.array(classes, np.int32),
        interactions=np.array(interactions, np.int32).reshape(-1, 4),
        **defaults | {name: np.array(value) for name, value in fields.items()},
    )


def predictions(rows, taxonomy=PLAIN):
    """Each row is (photo id, person box, {verb: score}, [(role, target box, score), ...])."""
    triplets = [(index, *triplet) for index, row in enumerate(rows) for triplet in row[3]]
    verbs = range(len(taxonomy.verbs))
    agents = [[row[2].get(verb, NAN) for verb in verbs] for row in rows]
    return Predictions(
        image_ids=[row[0] for row in rows],
        person_boxes=np.array([row[1] for row in rows], np.float32).reshape(-1, 4),
        agent_scores=np.array(agents, np.float32).reshape(len(rows), len(verbs)),
        triplet_rows=np.array([each[0] for each in triplets], np.int32),
        triplet_roles=np.array([each[1] for each in triplets], np.int32),
        target_boxes=np.array([each[2] for each in triplets], np.float32).reshape(-1, 4),
        triplet_scores=np.array([each[3] for each in triplets], np.float32),
    )


def detections(found):
    """Each is (photo id, box, class, score)."""
    return DetectedBoxes(
        image_ids=[each[0] for each in found],
        boxes=np.array([each[1] for each in found], np.float32).reshape(-1, 4),
        classes=np.array([each[2] for each in found], np.int32),
        scores=np.array([each[3] for each in found], np.float32),
    )


def true_detections(scenes):
    return detections(
        [
            (s.id, box, label, 1)
            for s in scenes
            for box, label in zip(s.boxes, s.classes, strict=True)
        ]
    )


def random_case(seed, taxonomy, tied=False):
    """Crowded scenes with every oddity that the rules mention, and half-right rows for them."""
    rng = random.Random(seed)
    scenes = [_random_scene(rng, f"photo {n}", taxonomy) for n in range(6)]
    steps = iter(rng.sample(range(1, 4096), 4095))

    def score():
        return NAN if rng.random() < 0.1 else (next(steps) % (3 if tied else 4096) + 1) / 4096

    def near(photo):
        box = rng.choice([*photo.boxes.tolist(), square(0)])
        return [corner + rng.randint(-2, 2) for corner in box]

    def targets(photo):
        return [
            (role, rng.choice([near(photo), near(photo), NO_BOX, [0] * 4]), score())
            for role in range(len(taxonomy.roles))
            for _ in range(rng.randint(0, 3))
        ]

    rows = [
        (photo.id, near(photo), {verb: score() for verb in range(4)}, targets(photo))
        for photo in scenes
        for _ in range(rng.randint(0, 8))
    ]
    return scenes, rows


def _random_scene(rng, id, taxonomy):
    count = rng.randint(0, 6)
    corners = [(rng.randint(-8, 110), rng.randint(-8, 30)) for _ in range(count)]
    sides = [0, 1, 6, 20, 20, 30, 40, 70]
    boxes = [[x, y, x + rng.choice(sides), y + rng.choice(sides)] for x, y in corners]
    classes = [rng.choice([PERSON, PERSON, CUP]) for _ in range(count)]
    labelled = [label == PERSON and rng.random() < 0.8 for label in classes]
    interactions = [
        (subject, index, *[rng.randrange(NONE, count) for _ in verb.roles], NONE, NONE)[:4]
        for subject in np.flatnonzero(labelled)
        for index, verb in enumerate(taxonomy.verbs)
        for _ in range(rng.randint(0, 3 if taxonomy.protocol.several_targets else 1))
    ]

    def rarely():
        return np.array([rng.random() < 0.07 for _ in range(count)], bool)

    flags = {"crowd": rarely(), "ignored": rarely(), "areas": 1.0 - rarely()}
    return scene(classes, interactions, id, boxes, labelled=np.array(labelled, bool), **flags)
