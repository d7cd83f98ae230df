"""The V-COCO layout of interactions, which H2O also comes in: a list of columns for each verb."""

from collections.abc import Mapping
from dataclasses import replace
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


class VerbFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lists = read_json(path, list[VerbList], "a list of verbs in the V-COCO layout")
        if not any(verb.label for verb in self.lists):
            raise UserError(f"{path} labels nobody. Give the split's whole file of verbs.")
        # Most verbs list the very same people, which need be gone through only once.
        columns = {(tuple(verb.image_id), tuple(verb.ann_id)) for verb in self.lists}
        rows = (row for photos, people in columns for row in zip(photos, people, strict=True))
        self.people = {(str(photo), str(person)) for photo, person in rows}
        self.photos = {photo for photo, _ in self.people}

    def verbs_in_common(self, taxonomy: Taxonomy) -> int:
        known = {(verb.name, *sorted(verb.roles)) for verb in taxonomy.verbs}
        return sum((verb.action_name, *sorted(verb.role_name[1:])) in known for verb in self.lists)

    def narrow(self, taxonomy: Taxonomy) -> Taxonomy:
        """Nothing is known of a verb that the file lacks, so it is neither taught nor scored."""
        names = {verb.action_name for verb in self.lists}
        return replace(taxonomy, verbs=tuple(verb for verb in taxonomy.verbs if verb.name in names))

    def check_covered(self, drafts: Mapping[str, Draft], instances: Path) -> None:
        if missing := self.photos - drafts.keys():
            raise UserError(
                f"{instances} lacks {len(missing)} of the {len(self.photos)} photos of "
                f"{self.path}, such as {min(missing)}. "
                "Give an instances file that covers the whole split."
            )

    def add_actions(self, drafts: Mapping[str, Draft], taxonomy: Taxonomy) -> None:
        """Tell each draft who is labelled, and what they do. Other photos' rows are passed over."""
        for draft in drafts.values():
            draft.origin = self.path
        for photo, person in self.people:
            if photo in drafts:
                drafts[photo].labelled.add(person)
        for verb in self.lists:
            roles = _roles(verb, taxonomy, self.path)
            for row, label in enumerate(verb.label):
                if label == 1 and (photo := str(verb.image_id[row])) in drafts:
                    actors = [verb.actor(row, role) for role in roles]
                    action = Action(str(verb.ann_id[row]), verb.action_name, *actors)
                    drafts[photo].actions.append(action)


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
