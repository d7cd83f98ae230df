"""The TFDS builder, which checks each photo and writes it to TFRecords with its labels."""

import contextlib
import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
from etils import epath
from PIL import Image
from tqdm import tqdm

from data_pipelines import arrays, photo_hashes
from data_pipelines.datasets.source import NO_SCORE, Split
from data_pipelines.errors import UserError
from data_pipelines.formats.draft import UNREADABLE_PHOTOS
from data_pipelines.manifest import FORMAT, MANIFEST, TRUTH, Manifest, Shard, record_sizes
from data_pipelines.media import photos
from data_pipelines.scene import Scene, Upright
from data_pipelines.tf_setup import tf, tfds

SHARD_PHOTOS = 256
SHARD_BYTES = 64 << 20
"""TFDS holds a whole shard in memory, so large photos go fewer to a shard."""

MAX_SIDE = 2048
"""A user's photo is shrunk to this, which is more than D7 sees, so that it decodes quickly."""

OTHER_SHAPE = "photos of another shape than their labels give"
OTHER_SIZE = "photos of another size than their labels give (kept; the boxes scale with them)"

SCENE_FEATURES = {
    "image": tfds.features.Tensor(shape=(), dtype=np.str_),
    "width": tfds.features.Scalar(np.int32),
    "height": tfds.features.Scalar(np.int32),
    "boxes": tfds.features.Tensor(shape=(None, 4), dtype=np.float32),
    "classes": tfds.features.Tensor(shape=(None,), dtype=np.int32),
    "areas": tfds.features.Tensor(shape=(None,), dtype=np.float32),
    "crowd": tfds.features.Tensor(shape=(None,), dtype=np.bool_),
    "ignored": tfds.features.Tensor(shape=(None,), dtype=np.bool_),
    "labelled": tfds.features.Tensor(shape=(None,), dtype=np.bool_),
    "interactions": tfds.features.Tensor(shape=(None, 4), dtype=np.int32),
}
FEATURES = tfds.features.FeaturesDict({"id": tfds.features.Text(), **SCENE_FEATURES})
"""A record is a `Scene`. Its id is text here; the truth beside the records has it as given."""


@dataclass(frozen=True)
class _Photo:
    """A photo that has been checked. Without `encoded`, it is left out."""

    encoded: bytes | None = None
    digest: bytes = b""
    content: bytes = b""
    phash: bytes = b""
    fault: str = ""
    detail: str = ""


def write(split: Split, folder: epath.Path, name: str) -> Manifest:
    """Writes the scenes whose photos are sound, in order, and then the truth and the manifest."""
    faults = defaultdict(list, {why: [*names] for why, names in split.dropped.items()})
    scenes: list[Scene] = []
    checked: list[_Photo] = []

    def examples(shard: Sequence[Scene]) -> Iterator[tuple[int, dict[str, Any]]]:
        for scene, photo in zip(shard, pool.map(_check, shard), strict=True):
            bar.update()
            if photo.fault:
                faults[photo.fault].append(f"{scene.file or scene.id} ({photo.detail})")
            if photo.encoded is not None:
                scenes.append(replace(scene, image=None))
                checked.append(replace(photo, encoded=None))
                yield len(scenes), _example(replace(scene, image=photo.encoded))

    (folder / "tfds").rmtree(missing_ok=True)
    total, hidden = len(split.scenes), None if split.scenes else True
    bar = tqdm(desc=f"Preparing {name}", total=total, unit=" photos", disable=hidden)
    with ThreadPoolExecutor(4) as pool, bar:
        makers = [partial(examples, shard) for shard in _shards(split.scenes)]
        shards = _write_shards(makers, folder) if split.scenes else ()
    if not scenes and NO_SCORE not in faults:
        reasons = "".join(f"\n{why}, such as {names[0]}" for why, names in faults.items() if names)
        raise UserError(f"{name} has no usable photo. Check data.root.{reasons}")
    truth = arrays.encode(scenes)
    (folder / TRUTH).write_bytes(truth)
    content = b"".join([msgspec.json.encode(split.taxonomy), truth, *(x.digest for x in checked)])
    manifest = Manifest(
        format=FORMAT,
        name=name,
        fingerprint=hashlib.sha256(content).hexdigest()[:16],
        taxonomy=split.taxonomy,
        shards=shards,
        truth_size=len(truth),
        faults={why: tuple(sorted(names)) for why, names in faults.items() if names},
        contents=b"".join(photo.content for photo in checked),
        looks=b"".join(photo.phash for photo in checked),
        groups=dict(split.groups),
    )
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    return manifest


def _write_shards(makers: Sequence[Callable], folder: epath.Path) -> tuple[Shard, ...]:
    # TFDS announces a download, of which there is none.
    with contextlib.redirect_stdout(io.StringIO()):
        builder = Scenes(makers, data_dir=folder / "tfds")
        try:
            builder.download_and_prepare()
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
    split = builder.info.splits["photos"]
    files = (builder.data_path / file for file in split.filenames)
    return tuple(
        Shard(str(file.relative_to(folder)), count, file.stat().length, record_sizes(file, count))
        for file, count in zip(files, split.shard_lengths, strict=True)
    )


class Scenes(tfds.core.ShardBasedBuilder):
    """Writes shard by shard: TFDS's usual builder puts all on disk twice, to shuffle it."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, shards: Sequence[Callable[[], Iterator]], data_dir: epath.Path) -> None:
        self._shards = shards
        super().__init__(data_dir=data_dir, file_format="tfrecord")

    def _info(self) -> tfds.core.DatasetInfo:
        description = "Photos with boxes and (subject, verb, target, instrument) rows."
        return _LocalInfo(builder=self, description=description, features=FEATURES)

    def _shard_iterators_per_split(self, dl_manager: object) -> dict[str, Sequence[Callable]]:
        return {"photos": self._shards}


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing. Even with its look-ups off, TFDS's own leaves a temporary folder behind."""


def _shards(scenes: Sequence[Scene]) -> Iterator[list[Scene]]:
    shard: list[Scene] = []
    size = 0
    for scene in scenes:
        if len(shard) == SHARD_PHOTOS or size >= SHARD_BYTES:
            yield shard
            shard, size = [], 0
        shard.append(scene)
        # A file that cannot be reached is reported when it is read.
        with contextlib.suppress(OSError):
            size += scene.file.stat().st_size if scene.file else 0
    yield shard


def _example(scene: Scene) -> dict[str, Any]:
    example: dict[str, Any] = {"id": str(scene.id)}
    for name, feature in SCENE_FEATURES.items():
        value = getattr(scene, name)
        example[name] = value.astype(feature.np_dtype) if isinstance(value, np.ndarray) else value
    return example


def _check(scene: Scene) -> _Photo:
    """Decodes the photo as training will, so that none can fail there."""
    try:
        given = scene.file.read_bytes() if scene.file else scene.image
        assert isinstance(given, bytes)
        prepared = _made_upright if isinstance(scene.image, Upright) else _as_stored
        encoded, (width, height) = prepared(given)
        content = photo_hashes.of_content(given)
        phash = photo_hashes.phash(encoded) if isinstance(scene.image, Upright) else b""
    except Image.UnidentifiedImageError:
        return _Photo(fault=UNREADABLE_PHOTOS, detail="empty, or not an image")
    except Exception as error:  # Pillow's decoders raise errors of many kinds.
        return _Photo(fault=UNREADABLE_PHOTOS, detail=str(error))
    digest = hashlib.sha256(given).digest()
    if (width, height) == (scene.width, scene.height):
        return _Photo(encoded, digest, content, phash)
    sizes = f"{width} x {height}, not {scene.width} x {scene.height}"
    # A resized copy keeps its shape, to within the rounding of a pixel.
    if abs(width * scene.height - height * scene.width) < max(scene.width, scene.height):
        return _Photo(encoded, digest, content, phash, OTHER_SIZE, sizes)
    if (width, height) == (scene.height, scene.width):
        sizes += "; it was turned, by EXIF or by hand"
    return _Photo(fault=OTHER_SHAPE, detail=sizes)


def _as_stored(encoded: bytes) -> tuple[bytes, photos.Size]:
    photos.decode(encoded, at_least=(1, 1))
    return encoded, photos.stored_size(encoded)


def _made_upright(encoded: bytes) -> tuple[bytes, photos.Size]:
    """What the records hold, and the photo's upright size. Most need no new encoding."""
    size = photos.upright_size(encoded)
    if max(size) <= MAX_SIDE and _is_stored_upright(encoded):
        return encoded, size
    shrunk = photos.fit(*size, min(MAX_SIDE, max(size)))
    pixels = photos.resize(photos.decode_upright(encoded, at_least=shrunk), shrunk)
    return photos.encode(Image.fromarray(pixels), "JPEG", quality=95, subsampling=0), size


def _is_stored_upright(encoded: bytes) -> bool:
    """By the pixels, since some decoders apply a turn by themselves."""
    stored, turned = photos.decode(encoded, (1, 1)), photos.decode_upright(encoded, (1, 1))
    return np.array_equal(np.asarray(stored), np.asarray(turned))
