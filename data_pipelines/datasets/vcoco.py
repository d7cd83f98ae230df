"""V-COCO: verbs from its own files, on the boxes and photos of COCO."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from data_pipelines.datasets.base import Benchmark, Dataset, Published
from data_pipelines.datasets.coco import COCO, Coco, CocoPart, coco_release
from data_pipelines.datasets.releases import Absent, Release, Remote, require
from data_pipelines.datasets.source import Source, Split
from data_pipelines.errors import UserError
from data_pipelines.formats import coco
from data_pipelines.formats.draft import UNLABELLED_PHOTOS, Dropped, resolve
from data_pipelines.formats.files import read_ids
from data_pipelines.formats.verb_lists import VerbFile
from data_pipelines.settings import DataSettings, Stream
from data_pipelines.taxonomy import Category, Id, Protocol, Taxonomy, Verb

_OBJ, _INSTR, _BOTH = ("obj",), ("instr",), ("obj", "instr")
# fmt: off
_ROLES = {
    "hold": _OBJ, "stand": (), "sit": _INSTR, "ride": _INSTR, "walk": (), "look": _OBJ,
    "hit": _BOTH, "eat": _BOTH, "jump": _INSTR, "lay": _INSTR, "talk_on_phone": _INSTR,
    "carry": _OBJ, "throw": _OBJ, "catch": _OBJ, "cut": _BOTH, "run": (),
    "work_on_computer": _INSTR, "ski": _INSTR, "surf": _INSTR, "skateboard": _INSTR, "smile": (),
    "drink": _INSTR, "kick": _OBJ, "point": _INSTR, "read": _OBJ, "snowboard": _INSTR,
}
# fmt: on
VCOCO = replace(
    COCO,
    name="vcoco",
    verbs=tuple(Verb(name, Category("action"), roles) for name, roles in _ROLES.items()),
    protocol=Protocol(often_left_out=("point",)),
)

# V-COCO publishes no digests. Its files come over HTTPS, from a commit, which cannot change.
_HOST = "https://raw.githubusercontent.com/s-gupta/v-coco/489cc4db74f2f10ab4b134f67da3874afbf245ab"
_SIZES = {
    "data/splits/vcoco_train.ids": 17_251,
    "data/splits/vcoco_val.ids": 19_534,
    "data/splits/vcoco_trainval.ids": 36_785,
    "data/splits/vcoco_test.ids": 33_736,
    "data/vcoco/vcoco_train.json": 3_135_892,
    "data/vcoco/vcoco_val.json": 3_590_505,
    "data/vcoco/vcoco_trainval.json": 6_722_166,
    "data/vcoco/vcoco_test.json": 6_193_877,
}
RELEASE = Release(
    "V-COCO",
    "Add --download to `diabolo prepare`, or clone https://github.com/s-gupta/v-coco as "
    "{folder}. Its lists also keep its photos out of the COCO photos that are trained on.",
    {name: Remote(f"{_HOST}/{name}", size) for name, size in _SIZES.items()},
)


# fmt: off
GERUNDS = {
    "hold": "holding something", "stand": "standing", "sit": "sitting", "ride": "riding",
    "walk": "walking", "look": "looking at something", "hit": "hitting a ball", "eat": "eating",
    "jump": "jumping", "lay": "lying down", "talk_on_phone": "talking on the phone",
    "carry": "carrying something", "throw": "throwing", "catch": "catching",
    "cut": "cutting something", "run": "running", "work_on_computer": "working on a computer",
    "ski": "skiing", "surf": "surfing", "skateboard": "skateboarding", "smile": "smiling",
    "drink": "drinking", "kick": "kicking a ball", "point": "pointing", "read": "reading",
    "snowboard": "snowboarding",
}
ROLE_WORDS = {
    "sit_instr": ("sit on", "sit in"), "ride_instr": ("ride", "ride on"), "look_obj": ("look at",),
    "jump_instr": ("jump with",), "lay_instr": ("lie on", "lie in", "lay on"),
    "talk_on_phone_instr": ("talk on",), "work_on_computer_instr": ("work on",),
    "ski_instr": ("ski on",), "surf_instr": ("surf on",), "skateboard_instr": ("skateboard on",),
    "drink_instr": ("drink from", "drink with"), "point_instr": ("point at",),
    "snowboard_instr": ("snowboard on",),
}
# fmt: on


class Vcoco(Dataset):
    gerunds = GERUNDS
    role_words = ROLE_WORDS
    taxonomy = VCOCO
    trains_on_val = True
    benchmark = Benchmark(
        title="V-COCO",
        test_photos=4946,
        results=(
            Published("d3", "trained jointly with COCO", "own", 76.7, 57.3, 47),
            Published("d3", "trained jointly with COCO", "true", 80.2, 66.0, None),
            Published("d1", "trained jointly with COCO", "own", None, 51.1, 35),
            Published("d1", "trained on V-COCO alone", "own", None, 43.0, 18),
            Published("d1", "trained on V-COCO alone", "true", None, 61.3, None),
            Published("d1", "frozen detector", "true", None, 46.2, None),
        ),
    )

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        self.check_scenario(settings.scenario)
        files = _Files(settings.root_folder, self.split(settings, stream))
        of_coco = [path for part in files.coco_parts for path in (part.labels, part.photos)]
        inputs = files.ids, files.verbs, *filter(Path.exists, of_coco)
        return Source(f"vcoco-{files.split}", inputs, partial(_read_split, files))

    def taxonomy_for(self, settings: DataSettings) -> Taxonomy:
        self.check_scenario(settings.scenario)
        return VCOCO

    def check_scenario(self, scenario: str) -> None:
        if scenario != "original":
            raise UserError(f"vcoco has no scenario {scenario!r}. Use original.")

    def absent(self, settings: DataSettings, stream: Stream, photos: bool = True) -> list[Absent]:
        files = _Files(settings.root_folder, self.split(settings, stream))
        return files.absent() + files.coco_parts[0].absent()

    def absent_lists(self, root: Path) -> list[Absent]:
        train, val, trainval, test = (each.absent(verbs=False) for each in _all_splits(root))
        return (trainval if train or val else []) + test

    def labels_alone(self, settings: DataSettings) -> Split:
        self.check_scenario(settings.scenario)
        files = _Files(settings.root_folder, settings.eval_split)
        require(files.absent())
        return _read_split(files, photos=False)

    def read_labels(self, instances: Path, verbs: VerbFile, scenario: str) -> Split:
        """Without photos. The instances file may be the whole of COCO's."""
        self.check_scenario(scenario)
        classes, drafts = coco.read_instances(instances, only=verbs.photos)
        verbs.check_covered(drafts, instances)
        verbs.add_actions(drafts, VCOCO)
        return resolve(drafts.values(), _taxonomy(verbs, classes, instances), defaultdict(list))

    def coco_id(self, scene_id: Id) -> int | None:
        return Coco().coco_id(scene_id)

    def coco_ids(self, settings: DataSettings) -> set[str]:
        lists = (files.ids for files in _all_splits(settings.root_folder))
        return {id for path in lists if path.is_file() for id in read_ids(path)}


@dataclass(frozen=True)
class _Files:
    """The two files of `train`, `val`, `trainval` or `test`."""

    root: Path
    split: str

    @property
    def ids(self) -> Path:
        return self.root / "v-coco/data/splits" / f"vcoco_{self.split}.ids"

    @property
    def verbs(self) -> Path:
        return self.root / "v-coco/data/vcoco" / f"vcoco_{self.split}.json"

    @property
    def coco_parts(self) -> tuple[CocoPart, ...]:
        """The test photos are all from val2014, most of which COCO moved to train2017."""
        release = coco_release(self.root)
        return release[::-1] if self.split == "test" else release

    def absent(self, verbs: bool = True) -> list[Absent]:
        folder = self.root / "v-coco"
        paths = (self.ids, self.verbs) if verbs else (self.ids,)
        names = [path.relative_to(folder).as_posix() for path in paths if not path.is_file()]
        return [Absent(RELEASE, folder, name) for name in names]


def _all_splits(root: Path) -> list[_Files]:
    return [_Files(root, split) for split in ("train", "val", "trainval", "test")]


def _read_split(files: _Files, photos: bool = True) -> Split:
    """The listed photos. They are sought in each part of COCO until all are found."""
    ids, verbs, parts = read_ids(files.ids), VerbFile(files.verbs), files.coco_parts
    dropped: Dropped = defaultdict(list)
    sought, drafts, taxonomies = verbs.photos.intersection(ids), {}, set()
    for part in parts:
        require(part.absent() if photos or not part.labels.is_file() else [])
        classes, found = coco.read_instances(part.labels, only=sought)
        taxonomies.add(_taxonomy(verbs, classes, part.labels))
        kept = coco.with_photos(found.values(), part.photos, dropped) if photos else found.values()
        drafts.update({str(draft.id): draft for draft in kept})
        if not (sought := sought - found.keys()):
            break
    if unlabelled := [id for id in ids if id in sought or id not in verbs.photos]:
        dropped[UNLABELLED_PHOTOS] = unlabelled
    taxonomy, *others = taxonomies
    if others:
        files_named = " and ".join(str(part.labels) for part in parts)
        raise UserError(f'{files_named} differ in "categories". Give both the same list.')
    verbs.add_actions(drafts, taxonomy)
    return resolve([drafts[id] for id in ids if id in drafts], taxonomy, dropped)


def _taxonomy(verbs: VerbFile, boxes: Taxonomy, path: Path) -> Taxonomy:
    """The verbs that one file has, and the classes of the other."""
    if not any(boxes.is_subject):
        raise UserError(f'{path} has no category named "person". Give people that name.')
    return replace(verbs.narrow(VCOCO), classes=boxes.classes, class_ids=boxes.class_ids)
