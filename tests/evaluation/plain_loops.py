"""The scoring rules written as plainly as can be, to check the evaluator against."""

from itertools import accumulate
from math import isnan


def overlap(a, b):
    if isnan(a[0]):
        return 0
    width = max(0, min(a[2], b[2]) - max(a[0], b[0]) + 1)
    height = max(0, min(a[3], b[3]) - max(a[1], b[1]) + 1)
    areas = sum((box[2] - box[0] + 1) * (box[3] - box[1] + 1) for box in (a, b))
    return width * height / (areas - width * height) if width * height else 0


def true_boxes(scene, taxonomy):
    boxes = {}
    for index, (x1, y1, x2, y2) in enumerate(scene.boxes.tolist()):
        box = [x1, y1, x1 + max(0, x2 - x1 - 1), y1 + max(0, y2 - y1 - 1)]
        sizes = [scene.width, scene.height] * 2
        box = [min(max(corner, 0), size - 1) for corner, size in zip(box, sizes, strict=True)]
        solid = scene.areas[index] > 0 and box[2] > box[0] and box[3] > box[1]
        if not scene.ignored[index] and (solid or taxonomy.protocol.keep_empty_boxes):
            boxes[index] = box
    return boxes


def evaluate(scenes, rows, taxonomy, verb, role=None, scenario=1):
    """One class's (AP, positives): a verb's, or with `role` one of its roles'."""
    outcomes, positives = [], 0
    for scene in scenes:
        boxes = true_boxes(scene, taxonomy)
        people = [index for index in boxes if scene.classes[index] == 0]
        targets = {}
        for subject, done, *slots in scene.interactions.tolist():
            if done == verb and subject in people:
                targets.setdefault(subject, set())
                if role is not None and slots[taxonomy.roles[role].slot] in boxes:
                    targets[subject].add(slots[taxonomy.roles[role].slot])
        positives += sum(max(1, len(each)) for each in targets.values())

        ranked = []
        for photo, person_box, agents, triplets in rows:
            mine = [(verb, None, agents[verb])] if role is None else triplets
            for label, box, score in mine:
                if photo == scene.id and role in (None, label) and not isnan(score):
                    ranked.append((score, person_box, box))

        found = set()
        for score, person_box, box in sorted(ranked, key=lambda each: -each[0]):
            person = max(people, key=lambda i: overlap(person_box, boxes[i]), default=None)
            if person is not None and not scene.labelled[person]:
                continue
            right, target = person in targets and overlap(person_box, boxes[person]) >= 0.5, None
            if right and targets[person]:
                target = max(sorted(targets[person]), key=lambda i: overlap(box, boxes[i]))
                right = overlap(box, boxes[target]) >= 0.5
            elif right and role is not None and scenario == 1:
                right = isnan(box[0]) or not any(box)
            outcomes.append((score, right and (person, target) not in found))
            if right:
                found.add((person, target))

    hits = [hit for _, hit in sorted(outcomes, reverse=True)]
    precisions = [total / rank for rank, total in enumerate(accumulate(hits), start=1)]
    area = sum(max(precisions[rank:]) for rank, hit in enumerate(hits) if hit)
    return 100 * area / max(positives, 1), positives
