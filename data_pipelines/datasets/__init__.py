"""Which files each stream reads, for each dataset."""

from collections.abc import Set
from functools import partial
from pathlib import Path

from data_pipelines.datasets import h2o, vcoco
from data_pipelines.datasets.releases import Absent, H2oRelease, VcocoSplit, coco_release, require
from data_pipelines.datasets.source import Source, Split
from data_pipelines.datasets.taxonomies import for_scenario
from data_pipelines.errors import UserError
from data_pipelines.formats import coco, own
from data_pipelines.formats.files import read_ids
from data_pipelines.settings import DataSettings, Stream


def find(settings: DataSettings, stream: Stream) -> Source:
    """Find a stream's files, without reading them."""
    if settings.dataset == "drawn":
        from data_pipelines.datasets import drawn

        return drawn.source(stream, settings.eval_split)
    if settings.dataset == "coco" and stream == "interactions":
        raise UserError("data.dataset=coco has no interactions. Set data.batch_interactions=0.")
    if settings.dataset == "own" and stream != "plain":
        return own.source(settings, stream)
    if absent := _absent(settings, stream, photos=not settings.allow_missing):
        # Whoever trains needs the other streams as well, and should hear of it all at once.
        require(absent if stream == "evaluation" else absent + absent_files(settings))
    root = _root(settings)
    if stream == "plain":
        return _plain(root, own.coco_ids(settings))
    if settings.dataset == "coco":
        part = coco_release(root).val
        return Source("coco-val", (part.labels, part.photos), partial(coco.read_split, part))
    taxonomy, split = for_scenario(settings.dataset, settings.scenario), _split(settings, stream)
    if settings.dataset == "vcoco":
        return _vcoco(root, split)
    files = H2oRelease(root).split(_h2o_file_split(split))
    read = partial(h2o.read_split, files, taxonomy, split)
    return Source(f"h2o-{settings.scenario}-{split}", files.inputs(), read)


def absent_files(settings: DataSettings) -> list[Absent]:
    """All that is not there of what training and then evaluating would read."""
    used: dict[Stream, bool] = {
        "interactions": settings.batch_interactions > 0 and settings.dataset != "coco",
        "plain": settings.batch_coco > 0,
        "evaluation": True,
    }
    return [file for stream in used if used[stream] for file in _absent(settings, stream)]


def _absent(settings: DataSettings, stream: Stream, photos: bool = True) -> list[Absent]:
    """Without `photos`, leaves out the folders that hold only some of a split's photos."""
    root, split = _root(settings), _split(settings, stream)
    train, val = coco_release(root)
    if settings.dataset == "drawn":
        return []
    if settings.dataset == "own":
        return train.absent() if stream == "plain" else []
    if stream == "plain":
        return train.absent() + _absent_lists(root, settings.dataset)
    if settings.dataset == "coco":
        return val.absent()
    if settings.dataset == "vcoco":
        return VcocoSplit(root, split).absent() + (val if split == "test" else train).absent()
    split = _h2o_file_split(split)
    return H2oRelease(root).absent(split) + (h2o.absent_photos(root, split) if photos else [])


def _absent_lists(root: Path, dataset: str) -> list[Absent]:
    """Without its list, a split's photos could not be kept out of the plain stream."""
    train, val, trainval, test = (each.absent(verbs=False) for each in _vcoco_splits(root))
    absent = (trainval if train or val else []) + test
    if dataset == "h2o":
        release = H2oRelease(root)
        absent += release.absent("trainval", labels=False) + release.absent("test", labels=False)
    return absent


def _plain(root: Path, own_ids: Set[str]) -> Source:
    part, release = coco_release(root).train, H2oRelease(root)
    vcoco_lists = [split.ids for split in _vcoco_splits(root) if split.ids.is_file()]
    h2o_lists = release.named("images_trainval.ids") + release.named("images_test.ids")
    metadata = release.named("metadata.json")

    def read() -> Split:
        kept_out = h2o.read_coco_ids(h2o_lists, metadata).union(*map(read_ids, vcoco_lists))
        return coco.read_split(part, kept_out.union(own_ids))

    inputs = (part.labels, part.photos, *vcoco_lists, *h2o_lists, *metadata)
    return Source("coco-plain", inputs, read, state=lambda: " ".join(sorted(own_ids)))


def _vcoco(root: Path, split: str) -> Source:
    files, release = VcocoSplit(root, split), coco_release(root)
    # V-COCO's test photos are all from val2014, most of which COCO moved to train2017.
    parts = release[::-1] if split == "test" else release
    coco_files = [path for part in parts for path in (part.labels, part.photos) if path.exists()]
    read = partial(vcoco.read_split, files, parts)
    return Source(f"vcoco-{split}", (files.ids, files.verbs, *coco_files), read)


def _root(settings: DataSettings) -> Path:
    return Path(settings.root).expanduser().absolute()


def _split(settings: DataSettings, stream: Stream) -> str:
    if stream == "evaluation":
        return settings.eval_split
    return "train" if settings.eval_split == "val" else "trainval"


def _h2o_file_split(split: str) -> str:
    """H2O has no `train` or `val` of its own: both are cut from `trainval`."""
    return "test" if split == "test" else "trainval"


def _vcoco_splits(root: Path) -> list[VcocoSplit]:
    return [VcocoSplit(root, name) for name in ("train", "val", "trainval", "test")]
