"""Mends the ids of an H2O photo, losing only what a faulty id leaves in doubt."""

from collections import defaultdict

from data_pipelines.formats.draft import Draft, Dropped, Instance

FOREIGN_ENTITIES = "entities of another photo"
REPEATED_IDS = "ids that repeat in a photo (a copy of a box is left out; other boxes are kept)"
DANGLING_IDS = "people whose verbs name no one box (the verbs are left out; the box is kept)"


def make_ids_unique(draft: Draft, dropped: Dropped) -> list[str]:
    """Merges copies of a box, and renames different boxes of one id, which then names none.

    Returns the id of each instance that the draft had.
    """
    by_id: dict[str, dict[object, Instance]] = defaultdict(dict)
    firsts = []
    for each in draft.instances:
        if by_id[each.id]:
            dropped[REPEATED_IDS].append(f"{draft.id}: {each.id}")
        firsts.append(by_id[each.id].setdefault((each.category, each.box), each))
    for id, namesakes in by_id.items():
        if len(namesakes) > 1:
            for number, each in enumerate(namesakes.values(), 1):
                each.id = f"{id} (box {number})"
    draft.instances = list({each.id: each for each in firsts}.values())
    return [each.id for each in firsts]


def unlabel_dangling(draft: Draft, dropped: Dropped) -> None:
    """With only some of their verbs, a person would be taught and scored as not doing the rest."""
    known = {None, *(each.id for each in draft.instances)}
    dangling = {person: person for person in draft.labelled - known}
    for action in draft.actions:
        if unknown := {action.target, action.instrument} - known:
            dangling[action.subject] = min(map(str, unknown))
    for person, id in sorted(dangling.items()):
        dropped[DANGLING_IDS].append(f"{draft.id}: person {person}, id {id}")
    draft.labelled -= dangling.keys()
    draft.actions = [action for action in draft.actions if action.subject not in dangling]
