"""Fetches what the settings need of COCO and of V-COCO's labels.

All work is done in a hidden folder, and each result is renamed into place once it is whole.
"""

import shutil
import sys
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pooch
from tqdm import tqdm

from data_pipelines.datasets import absent_files
from data_pipelines.datasets.releases import require
from data_pipelines.errors import UserError
from data_pipelines.locks import waiting_lock
from data_pipelines.settings import DataSettings


class Remote(NamedTuple):
    """A file at a public address, and how to know that it arrived whole."""

    url: str
    size: int
    sha256: str | None = None


# COCO's host speaks plain HTTP. These are the sizes and digests that TensorFlow Datasets records.
_COCO = "http://images.cocodataset.org"
_COCO_LABELS = {
    2017: Remote(
        f"{_COCO}/annotations/annotations_trainval2017.zip",
        252_907_541,
        "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
    ),
    2014: Remote(
        f"{_COCO}/annotations/annotations_trainval2014.zip",
        252_872_794,
        "031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009",
    ),
}
_COCO_PHOTOS = {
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

# V-COCO publishes no digests. Its files come over HTTPS, from a commit, which cannot change.
_VCOCO = "https://raw.githubusercontent.com/s-gupta/v-coco/489cc4db74f2f10ab4b134f67da3874afbf245ab"
_VCOCO_SIZES = {
    "data/splits/vcoco_train.ids": 17_251,
    "data/splits/vcoco_val.ids": 19_534,
    "data/splits/vcoco_trainval.ids": 36_785,
    "data/splits/vcoco_test.ids": 33_736,
    "data/vcoco/vcoco_train.json": 3_135_892,
    "data/vcoco/vcoco_val.json": 3_590_505,
    "data/vcoco/vcoco_trainval.json": 6_722_166,
    "data/vcoco/vcoco_test.json": 6_193_877,
}

REMOTES = {
    **{name: Remote(f"{_VCOCO}/{name}", size) for name, size in _VCOCO_SIZES.items()},
    **{name: Remote(f"{_COCO}/zips/{name}.zip", *facts) for name, facts in _COCO_PHOTOS.items()},
    **{
        f"annotations/instances_{part}{year}.json": remote
        for year, remote in _COCO_LABELS.items()
        for part in ("train", "val")
    },
}
"""Where each file or folder comes from, by its path in its dataset's folder and in its archive."""

STAGING = ".download"


def download(settings: DataSettings) -> None:
    """Fetch what is absent, smallest first. H2O cannot be fetched, which is said before all."""
    absent = absent_files(settings)
    require([file for file in absent if file.name not in REMOTES])
    if not absent:
        return
    root = absent[0].folder.parent
    try:
        root.mkdir(parents=True, exist_ok=True)
        with waiting_lock(str(root / f"{STAGING}.lock")):
            # Another process may have fetched some while this one waited.
            names = defaultdict(set)
            for file in absent_files(settings):
                names[REMOTES[file.name], file.folder].add(file.name)
            for remote, folder in sorted(names, key=lambda job: job[0].size):
                _install(remote, folder, sorted(names[remote, folder]))
    except OSError as error:
        raise UserError(
            f"Cannot download into {root}: {error}. "
            "Set data.root to a folder that you can write to and that has room."
        ) from error


def _install(remote: Remote, folder: Path, names: Sequence[str]) -> None:
    file = folder / STAGING / remote.url.rpartition("/")[2]
    unpacked = file.with_suffix(".unpacked")
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(unpacked, ignore_errors=True)
    if not file.exists():
        _fetch(remote, file)
    is_archive = file.suffix == ".zip"
    if is_archive:
        _unpack(file, names, unpacked)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (unpacked / name if is_archive else file).rename(folder / name)
    file.unlink(missing_ok=True)
    shutil.rmtree(unpacked, ignore_errors=True)
    if not any(file.parent.iterdir()):
        file.parent.rmdir()


def _fetch(remote: Remote, file: Path) -> None:
    partial = file.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    # An archive lies beside its contents until they are in place.
    if (free := shutil.disk_usage(file.parent).free) < 2 * remote.size:
        raise OSError(
            f"{file.name} needs {2 * remote.size / 1e9:.1f} GB, {free / 1e9:.1f} are free"
        )
    print(f"Fetching {remote.url}", file=sys.stderr)
    try:
        pooch.HTTPDownloader(progressbar=True, chunk_size=2**16)(remote.url, partial, None)
        _check(partial, remote)
        partial.rename(file)
    except OSError as error:
        raise UserError(
            f"Cannot fetch {remote.url}: {error}. Run the command again: what is done is kept."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _check(file: Path, remote: Remote) -> None:
    if (size := file.stat().st_size) != remote.size:
        raise OSError(f"{size:,} bytes arrived, not {remote.size:,}")
    if remote.sha256 and pooch.file_hash(str(file)) != remote.sha256:
        raise OSError(f"what arrived does not have the SHA-256 {remote.sha256}")


def _unpack(file: Path, names: Sequence[str], into: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.namelist() if member.startswith(tuple(names))]
        archive.extractall(into, tqdm(members, desc=f"Unpacking {file.name}", unit=" files"))
