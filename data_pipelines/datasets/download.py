"""Fetches what the settings need of the published datasets.

All work is done in a hidden folder, and each result is renamed into place once it is whole.
"""

import shutil
import sys
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pooch
from tqdm import tqdm

from data_pipelines.datasets import absent_files
from data_pipelines.datasets.releases import Remote, require
from data_pipelines.errors import UserError
from data_pipelines.locks import waiting_lock
from data_pipelines.settings import DataSettings

STAGING = ".download"


def download(settings: DataSettings) -> None:
    """Fetch what is absent, smallest first. What cannot be fetched is asked for before all."""
    absent = absent_files(settings)
    require([file for file in absent if file.name not in file.release.remotes])
    if not absent:
        return
    root = absent[0].folder.parent
    try:
        root.mkdir(parents=True, exist_ok=True)
        with waiting_lock(str(root / f"{STAGING}.lock")):
            # Another process may have fetched some while this one waited.
            names = defaultdict(set)
            for file in absent_files(settings):
                names[file.release.remotes[file.name], file.folder].add(file.name)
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
