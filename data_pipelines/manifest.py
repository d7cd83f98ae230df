"""The two files beside a stream's TFRecords: the truth, and the manifest that vouches for all."""

from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
from etils import epath

from data_pipelines.taxonomy import Taxonomy

FORMAT = 1
"""Goes up whenever records that were written before can no longer be used."""

MANIFEST = "manifest.json"
TRUTH = "truth.msgpack"
"""Keeps every id and number exactly as it is given, which TFRecords' 32-bit floats cannot."""

LENGTH_BYTES, FRAME_BYTES = 8, 16
"""A TFRecord starts with its content's length. With two checksums, that makes its frame."""


@dataclass(frozen=True)
class Shard:
    """One TFRecord file. Its path starts at the manifest's folder."""

    path: str
    count: int
    size: int
    record_sizes: tuple[int, ...] = field(default=(), repr=False)
    """They tell where each record starts. A manifest of 0.1.0 has none."""


@dataclass(frozen=True)
class Manifest:
    """Written last, so that its presence marks a finished build."""

    format: int
    name: str
    fingerprint: str
    taxonomy: Taxonomy
    shards: tuple[Shard, ...]
    truth_size: int
    faults: dict[str, tuple[str, ...]]
    """For each reason, a name for every thing that the reader or the builder found wrong."""
    contents: bytes = field(default=b"", repr=False)
    """Each photo's `photo_hashes.of_content`, joined."""
    looks: bytes = field(default=b"", repr=False)
    """Likewise `photo_hashes.phash`, for a user's own photos."""
    groups: dict[str, str] = field(default_factory=dict)


def record_sizes(shard: epath.Path, count: int) -> tuple[int, ...]:
    """With their frames. A damaged length stops at the file's end, and fails its checksum later."""
    ends, size = [0], shard.stat().length
    with shard.open("rb") as file:
        for _ in range(count):
            file.seek(ends[-1])
            length = int.from_bytes(file.read(LENGTH_BYTES), "little")
            ends.append(min(ends[-1] + length + FRAME_BYTES, size))
    return tuple(end - start for start, end in pairwise(ends))


def read_manifest(folder: epath.Path) -> Manifest | None:
    """None unless the folder holds whole records of this format: a copy can be cut short too."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
        sizes = {TRUTH: manifest.truth_size} | {shard.path: shard.size for shard in manifest.shards}
        whole = all((folder / path).stat().length == size for path, size in sizes.items())
    except (OSError, msgspec.DecodeError):
        return None
    return manifest if whole and manifest.format == FORMAT else None
