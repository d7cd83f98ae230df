"""V-COCO: verbs from its own files, on the boxes and photos of COCO."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from data_pipelines.datasets import h2o
from data_pipelines.datasets.releases import CocoPart, H2oRelease, VcocoSplit, coco_release, require
from data_pipelines.datasets.source import Split
from data_pipelines.datasets.taxonomies import H2O, VCOCO, for_scenario
from data_pipelines.errors import UserError
from data_pipelines.formats import coco
from data_pipelines.formats.draft import UNLABELLED_PHOTOS, Draft, Dropped, resolve
from data_pipelines.formats.files import read_ids
from data_pipelines.formats.h2o_faults import FOREIGN_ENTITIES
from data_pipelines.formats.verb_lists import (
    VerbList,
    add_actions,
    labelled_people,
    read_verb_lists,
)
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy


def read_split(files: VcocoSplit, parts: Sequence[CocoPart], photos: bool = True) -> Split:
    """The listed photos of a split. They are sought in each of `parts` until all are found."""
    ids, lists = read_ids(files.ids), read_verb_lists(files.verbs)
    labelled = {photo for photo, _ in labelled_people(lists)}
    dropped: Dropped = defaultdict(list)
    sought, drafts, taxonomies = labelled.intersection(ids), {}, set()
    for part in parts:
        require(part.absent() if photos or not part.labels.is_file() else [])
        classes, found = coco.read_instances(part.labels, only=sought)
        taxonomies.add(_with_classes(_with_verbs(VCOCO, lists), classes, part.labels))
        kept = coco.with_photos(found.values(), part.photos, dropped) if photos else found.values()
        drafts.update({str(draft.id): draft for draft in kept})
        if not (sought := sought - found.keys()):
            break
    if unlabelled := [id for id in ids if id in sought or id not in labelled]:
        dropped[UNLABELLED_PHOTOS] = unlabelled
    taxonomy, *others = taxonomies
    if others:
        files_named = " and ".join(str(part.labels) for part in parts)
        raise UserError(f'{files_named} differ in "categories". Give both the same list.')
    add_actions(drafts, lists, taxonomy, files.verbs)
    return resolve([drafts[id] for id in ids if id in drafts], taxonomy, dropped)


def read_labels(instances: Path, interactions: Path, scenario: str = "original") -> Split:
    """Labels in the V-COCO layout, without photos. The verbs tell V-COCO's from H2O's."""
    lists = read_verb_lists(interactions)
    dataset = max(VCOCO, H2O, key=lambda taxonomy: _verbs_in_common(taxonomy, lists))
    taxonomy = _with_verbs(for_scenario(dataset.name, scenario), lists)
    photos = {photo for photo, _ in labelled_people(lists)}
    # H2O has an instances file for each split, while V-COCO's may be the whole of COCO's.
    dropped: Dropped = defaultdict(list)
    only, strays = (None, dropped[FOREIGN_ENTITIES]) if dataset is H2O else (photos, None)
    classes, drafts = coco.read_instances(instances, only, strays)
    _check_covered(photos, drafts, instances, interactions)
    add_actions(drafts, lists, dataset, interactions)
    if dataset is H2O:
        return h2o.to_split(drafts.values(), taxonomy, dropped)
    return resolve(drafts.values(), _with_classes(taxonomy, classes, instances), dropped)


def read_release_labels(settings: DataSettings) -> Split | None:
    """A benchmark's whole evaluation split, if its label files tell all without the photos."""
    root, split = Path(settings.root).expanduser(), settings.eval_split
    if settings.dataset == "vcoco":
        for_scenario("vcoco", settings.scenario)
        files, release = VcocoSplit(root, split), coco_release(root)
        require(files.absent())
        return read_split(files, release[::-1] if split == "test" else release, photos=False)
    if (settings.dataset, split) == ("h2o", "test"):
        for verbs in H2oRelease(root).named("interactions_test.json"):
            return read_labels(verbs.with_name("instances_test.json"), verbs, settings.scenario)
    return None


def _verbs_in_common(taxonomy: Taxonomy, lists: Sequence[VerbList]) -> int:
    known = {(verb.name, *sorted(verb.roles)) for verb in taxonomy.verbs}
    return sum((verb.action_name, *sorted(verb.role_name[1:])) in known for verb in lists)


def _with_verbs(taxonomy: Taxonomy, lists: Sequence[VerbList]) -> Taxonomy:
    """Nothing is known of a verb that the file lacks, so it is neither taught nor scored."""
    names = {verb.action_name for verb in lists}
    return replace(taxonomy, verbs=tuple(verb for verb in taxonomy.verbs if verb.name in names))


def _with_classes(taxonomy: Taxonomy, other: Taxonomy, path: Path) -> Taxonomy:
    if not any(other.is_subject):
        raise UserError(f'{path} has no category named "person". Give people that name.')
    return replace(taxonomy, classes=other.classes, class_ids=other.class_ids)


def _check_covered(
    photos: set[str], drafts: dict[str, Draft], instances: Path, interactions: Path
) -> None:
    if missing := photos - drafts.keys():
        raise UserError(
            f"{instances} lacks {len(missing)} of the {len(photos)} photos of {interactions}, "
            f"such as {min(missing)}. Give an instances file that covers the whole split."
        )
