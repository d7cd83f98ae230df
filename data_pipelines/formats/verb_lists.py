"""The V-COCO layout of interactions, which H2O also comes in: a list of columns for each verb."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import Action, Draft
from data_pipelines.formats.files import read_json
from data_pipelines.taxonomy import Id, Taxonomy


class VerbList(msgspec.Struct):
    """One verb: a row for each labelled person, and in H2O for each of their targets."""

    action_name: str
    role_name: list[str]
    image_id: list[Id]
    ann_id: list[Id]
    label: list[bool | int]
    role_object_id: list[Id]
    """Role-major: every row's agent, then every row's id in the next role. 0 is none."""

    def __post_init__(self) -> None:
        rows = len(self.label)
        lengths = len(self.image_id), len(self.ann_id), len(self.role_object_id)
        if lengths != (rows, rows, rows * len(self.role_name)):
            raise ValueError(f"the lists of {self.action_name!r} do not agree in length")

    def actor(self, row: int, role: str) -> str | None:
        """The id of the instance that has `role` in a row."""
        id = str(self.role_object_id[self.role_name.index(role) * len(self.label) + row])
        return None if id == "0" else id


def read_verb_lists(path: Path) -> list[VerbList]:
    lists = read_json(path, list[VerbList], "a list of verbs in the V-COCO layout")
    if not any(verb.label for verb in lists):
        raise UserError(f"{path} labels nobody. Give the split's whole file of verbs.")
    return lists


def add_actions(
    drafts: Mapping[str, Draft], lists: Sequence[VerbList], taxonomy: Taxonomy, path: Path
) -> None:
    """Tell each draft who is labelled, and what they do. Rows of other photos are passed over."""
    for draft in drafts.values():
        draft.origin = path
    for photo, person in labelled_people(lists):
        if photo in drafts:
            drafts[photo].labelled.add(person)
    for verb in lists:
        roles = _roles(verb, taxonomy, path)
        for row, label in enumerate(verb.label):
            if label == 1 and (photo := str(verb.image_id[row])) in drafts:
                actors = [verb.actor(row, role) for role in roles]
                action = Action(str(verb.ann_id[row]), verb.action_name, *actors)
                drafts[photo].actions.append(action)


def labelled_people(lists: Sequence[VerbList]) -> set[tuple[str, str]]:
    """The id of each labelled person's photo, and their own."""
    # Most verbs list the very same people, which need be gone through only once.
    columns = {(tuple(verb.image_id), tuple(verb.ann_id)) for verb in lists}
    rows = (row for photos, people in columns for row in zip(photos, people, strict=True))
    return {(str(photo), str(person)) for photo, person in rows}


def _roles(verb: VerbList, taxonomy: Taxonomy, path: Path) -> tuple[str, ...]:
    """In the taxonomy's order, whatever the file's. An unknown verb is reported with its photo."""
    for known in taxonomy.verbs:
        if known.name == verb.action_name:
            if sorted(verb.role_name) != sorted(("agent", *known.roles)):
                raise UserError(
                    f"{path}: {known.name!r} has the roles {verb.role_name}. "
                    f"In {taxonomy.name} they are {['agent', *known.roles]}."
                )
            return known.roles
    return ()
