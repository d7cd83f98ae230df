"""H2O, from its per-photo files or from its files in the V-COCO layout."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from data_pipelines.datasets.base import Dataset, in_scenario
from data_pipelines.datasets.h2o import entities
from data_pipelines.datasets.h2o.release import H2oRelease, H2oSplit, coco_id
from data_pipelines.datasets.h2o.taxonomy import H2O, OTHER, SCENARIOS
from data_pipelines.datasets.releases import Absent
from data_pipelines.datasets.source import Source, Split, is_in_split
from data_pipelines.datasets.vcoco import Vcoco
from data_pipelines.formats import coco
from data_pipelines.formats.draft import MISSING_PHOTOS, UNLABELLED_PHOTOS, Draft, Dropped, resolve
from data_pipelines.formats.files import read_ids, read_json
from data_pipelines.formats.verb_lists import VerbFile
from data_pipelines.settings import DataSettings, Stream
from data_pipelines.taxonomy import Id, Taxonomy

STRAY_VERB = "aim/shoot"
STRAY_ACTIONS = f"uses of {STRAY_VERB}, which is not one of H2O's verbs"

_ALIASES = {
    "sofa": "couch",
    "tvmonitor": "tv",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
}


class _Origin(msgspec.Struct):
    coco_id: int | str | None = msgspec.field(name="MS-COCO Id", default=None)


class _Metadata(msgspec.Struct):
    images: list[_Origin]


class H2o(Dataset):
    taxonomy = H2O
    has_scenarios = trains_on_val = True

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        split = self.split(settings, stream)
        files = H2oRelease(settings.root_folder).split(_released_as(split))
        read = partial(_read_split, files, self.taxonomy_for(settings), split)
        return Source(f"h2o-{settings.scenario}-{split}", files.inputs(), read)

    def taxonomy_for(self, settings: DataSettings) -> Taxonomy:
        return in_scenario(SCENARIOS, settings.scenario)

    def absent(self, settings: DataSettings, stream: Stream, photos: bool = True) -> list[Absent]:
        release = H2oRelease(settings.root_folder)
        split = _released_as(self.split(settings, stream))
        return release.absent(split) + (release.absent_photos(split) if photos else [])

    def absent_lists(self, root: Path) -> list[Absent]:
        absent = partial(H2oRelease(root).absent, labels=False)
        return Vcoco().absent_lists(root) + absent("trainval") + absent("test")

    def labels_alone(self, settings: DataSettings) -> Split | None:
        found = H2oRelease(settings.root_folder).named("interactions_test.json")
        if not found or settings.eval_split != "test":
            return None
        instances = found[0].with_name("instances_test.json")
        return self.read_labels(instances, VerbFile(found[0]), settings.scenario)

    def read_labels(self, instances: Path, verbs: VerbFile, scenario: str) -> Split:
        """Without photos. Each split has an instances file of its own."""
        dropped: Dropped = defaultdict(list)
        _, drafts = coco.read_instances(instances, strays=dropped[entities.FOREIGN_ENTITIES])
        verbs.check_covered(drafts, instances)
        verbs.add_actions(drafts, H2O)
        return _to_split(drafts.values(), verbs.narrow(in_scenario(SCENARIOS, scenario)), dropped)

    def coco_id(self, scene_id: Id) -> int | None:
        return coco_id(str(scene_id))

    def coco_ids(self, settings: DataSettings) -> set[str]:
        release = H2oRelease(settings.root_folder)
        lists = release.named("images_trainval.ids") + release.named("images_test.ids")
        ids = {coco_id(id) for path in lists for id in read_ids(path)}
        for path in release.named("metadata.json"):
            for image in read_json(path, _Metadata, "H2O's list of photos").images:
                ids.update(map(int, re.findall(r"\d+", str(image.coco_id))))
        return {str(id) for id in ids - {None}}


def _released_as(split: str) -> str:
    """H2O has no `train` or `val` of its own: both are cut from `trainval`."""
    return "test" if split == "test" else "trainval"


def _read_split(files: H2oSplit, taxonomy: Taxonomy, part: str) -> Split:
    """All of `trainval` or `test`; or `val`, a stable tenth of `trainval`; or `train`, the rest."""
    ids = [id for id in read_ids(files.ids) if is_in_split(id, part)]
    dropped: Dropped = defaultdict(list)
    labelled, found, photos = files.labelled(ids), files.find_photos(ids), {}
    for id in ids:
        if id in labelled and id in found:
            photos[id] = found[id]
        else:
            dropped[MISSING_PHOTOS if id in labelled else UNLABELLED_PHOTOS].append(id)
    if isinstance(labels := files.labels, Path):
        read = (entities.read_entities(labels / f"{id}.json", photos[id], dropped) for id in photos)
        return _to_split(filter(None, read), taxonomy, dropped)
    instances, interactions = labels
    _, drafts = coco.read_instances(instances, photos, dropped[entities.FOREIGN_ENTITIES])
    VerbFile(interactions).add_actions(drafts, taxonomy)
    return _to_split((replace(drafts[id], image=photos[id]) for id in photos), taxonomy, dropped)


def _to_split(drafts: Iterable[Draft], taxonomy: Taxonomy, dropped: Dropped) -> Split:
    """Give H2O's objects COCO's names. The rest are `other`, or dropped if that is no class."""
    drafts = list(drafts)
    for draft in drafts:
        for instance in draft.instances:
            instance.category = _ALIASES.get(instance.category, instance.category)
            if instance.category not in taxonomy.classes and OTHER in taxonomy.classes:
                instance.category = OTHER
        for stray in [action for action in draft.actions if action.verb == STRAY_VERB]:
            dropped[STRAY_ACTIONS].append(str(draft.id))
            draft.actions.remove(stray)
        entities.make_ids_unique(draft, dropped)
        entities.unlabel_dangling(draft, dropped)
    return resolve(drafts, taxonomy, dropped)
