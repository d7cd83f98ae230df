"""COCO: boxes without verbs, for a detector alone and as the others' detection-only images."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from data_pipelines.datasets import DATASETS, Dataset
from data_pipelines.datasets.releases import Absent, Release, Remote, has_files
from data_pipelines.datasets.source import Source, Split
from data_pipelines.errors import UserError
from data_pipelines.formats.coco import read_instances, with_photos
from data_pipelines.formats.draft import Dropped, resolve
from data_pipelines.settings import DataSettings, Stream
from data_pipelines.taxonomy import Id, Taxonomy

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
# fmt: on
_FIRST_IDS = 1, 2, 10, 16, 27, 34, 44, 52, 62, 72, 78, 84
COCO_SUPERCATEGORIES = {name: bisect(_FIRST_IDS, id) - 1 for id, name in COCO_CLASSES.items()}
"""Each class's, by number: person, vehicle, outdoor, animal, accessory and so on."""
COCO = Taxonomy("coco", tuple(COCO_CLASSES.values()), tuple(COCO_CLASSES))

KEPT_OUT = "photos that belong to V-COCO, H2O or your own labels"

# COCO's host speaks plain HTTP. These are the sizes and digests that TensorFlow Datasets records.
_HOST = "http://images.cocodataset.org"
_LABELS = {
    2017: (252_907_541, "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268"),
    2014: (252_872_794, "031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009"),
}
_PHOTOS = {
    "train2017": (
        19_336_861_798,
        "69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929",
    ),
    "val2017": (815_585_330, "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05"),
    "train2014": (
        13_510_573_713,
        "ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
    ),
    "val2014": (6_645_013_297, "fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0"),
}
RELEASE = Release(
    "COCO",
    "Add --download to `diabolo prepare`, or unpack the photos and the train/val annotations "
    "from https://cocodataset.org/#download (2017 or 2014, about 20 GB) in {folder}.",
    {name: Remote(f"{_HOST}/zips/{name}.zip", *facts) for name, facts in _PHOTOS.items()}
    | {
        f"annotations/instances_{part}{year}.json": Remote(
            f"{_HOST}/annotations/annotations_trainval{year}.zip", *facts
        )
        for year, facts in _LABELS.items()
        for part in ("train", "val")
    },
)


class Coco(Dataset):
    taxonomy = COCO
    has_verbs = False

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        train, val = coco_release(settings.root_folder)
        if stream == "interactions":
            raise UserError("data.dataset=coco has no interactions. Set data.batch_interactions=0.")
        if stream == "evaluation":
            return Source("coco-val", (val.labels, val.photos), partial(read_split, val))
        kept_out = cache(lambda: {id for each in DATASETS for id in each.coco_ids(settings)})
        return Source(
            "coco-plain",
            (train.labels, train.photos),
            read=lambda: read_split(train, kept_out()),
            state=lambda: " ".join(sorted(kept_out())),
        )

    def absent(self, settings: DataSettings, stream: Stream, photos: bool = True) -> list[Absent]:
        train, val = coco_release(settings.root_folder)
        if stream == "plain":
            return train.absent() + DATASETS[settings.dataset].absent_lists(settings.root_folder)
        return val.absent() if stream == "evaluation" else []

    def absent_lists(self, root: Path) -> list[Absent]:
        """A detector that is trained here may start a model that is scored on V-COCO."""
        return DATASETS["vcoco"].absent_lists(root)

    def coco_id(self, scene_id: Id) -> int | None:
        return int(scene_id) if str(scene_id).isdecimal() else None


@dataclass(frozen=True)
class CocoPart:
    """The training or the validation part of a COCO release."""

    folder: Path
    name: str

    @property
    def labels(self) -> Path:
        return self.folder / "annotations" / f"instances_{self.name}.json"

    @property
    def photos(self) -> Path:
        nested = self.folder / "images" / self.name
        return nested if has_files(nested) else self.folder / self.name

    def absent(self, labels: bool = True) -> list[Absent]:
        there = {
            self.labels: not labels or self.labels.is_file(),
            self.photos: has_files(self.photos),
        }
        names = [path.relative_to(self.folder).as_posix() for path in there if not there[path]]
        return [Absent(RELEASE, self.folder, name) for name in names]


def coco_release(root: Path) -> tuple[CocoPart, ...]:
    """The training and validation parts of 2017, unless more of those of 2014 is there."""
    return min(coco_releases(root), key=lambda parts: sum(len(part.absent()) for part in parts))


def coco_releases(root: Path) -> list[tuple[CocoPart, ...]]:
    names = ("train2017", "val2017"), ("train2014", "val2014")
    return [tuple(CocoPart(root / "coco", name) for name in release) for release in names]


def read_split(part: CocoPart, kept_out: Collection[str] = ()) -> Split:
    """The photos of one part of a release, for detection only, without those in `kept_out`."""
    taxonomy, drafts = read_instances(part.labels)
    dropped: Dropped = defaultdict(list)
    for id in [id for id in drafts if id in kept_out]:
        dropped[KEPT_OUT].append(id)
        del drafts[id]
    return resolve(with_photos(drafts.values(), part.photos, dropped), taxonomy, dropped)
