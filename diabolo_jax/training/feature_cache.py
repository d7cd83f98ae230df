"""What a model's pretrained networks make of each photo. It is computed once, and kept on disk."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import platformdirs
import safetensors.numpy
from jaxtyping import Float
from safetensors import SafetensorError
from tqdm import tqdm

from data_pipelines import photo_hashes
from data_pipelines.batch import Array
from data_pipelines.records import Records
from diabolo_jax.checkpoints.pretrained import addresses
from diabolo_jax.devices import compiler_options, local_mesh, matmul_precision
from diabolo_jax.files import replacing
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import Weights, with_weights

VERSION = 1
"""Goes up when the same networks would give a photo other numbers."""


class EncodedPhoto(NamedTuple):
    """It depends on no label, so editing those costs nothing here."""

    extent: Float[Array, "2"]
    logits: Float[Array, "queries labels"]
    boxes: Float[Array, "queries 4"]
    patches: Float[Array, "2 patches width"]
    """Of the photo and of its mirror image, in half precision."""


def encoded_photos(
    model: Diabolo, weights: Weights, records: Records, side: int
) -> Iterator[EncodedPhoto]:
    """Each of the records' photos, in order. A file is named by its photo's content."""
    key = repr((VERSION, addresses(model.settings), side, records.dataset.is_label_file))
    name = hashlib.sha256(key.encode()).hexdigest()[:16]
    folder = platformdirs.user_cache_path("diabolo") / "features" / name
    contents = photo_hashes.pieces(records.manifest.contents, photo_hashes.CONTENT_SIZE)
    paths = [folder / f"{contents[position].hex()}.safetensors" for position in records.positions]
    if missing := [index for index, path in enumerate(paths) if not _read(path)]:
        print(f"Encoding {len(missing):,} photos, once, into {folder}.", flush=True)
        encoded = _encode(model, weights, records, side, missing)
        for index, photo in tqdm(encoded, total=len(missing), unit="photo", disable=None):
            with replacing(paths[index]) as file:
                file.write(safetensors.numpy.save(photo._asdict()))
    return (EncodedPhoto(**safetensors.numpy.load_file(path)) for path in paths)


def _read(path: Path) -> EncodedPhoto | None:
    with suppress(OSError, SafetensorError):
        return EncodedPhoto(**safetensors.numpy.load_file(path))
    return None


def _encode(
    model: Diabolo, weights: Weights, records: Records, side: int, indices: list[int]
) -> Iterator[tuple[int, EncodedPhoto]]:
    from data_pipelines import pipeline  # TensorFlow takes seconds to import.

    def encode(weights: Weights, views: jax.Array, extents: jax.Array) -> EncodedPhoto:
        """The detector's boxes can be mirrored afterwards, so it sees only the first view."""
        network = with_weights(model, weights)
        with matmul_precision(np.float32):
            logits, boxes = network.detector(views[:1], extents[:1], np.float32, False, None).raw
            patches, _ = network.features(views, extents, None, False)
        return EncodedPhoto(extents[0], logits[0], boxes[0], patches.astype(np.float16))

    jitted = jax.jit(encode, compiler_options=compiler_options(local_mesh()))
    for images, extents, (index,) in pipeline.evaluation_batches(records, side, 1, indices):
        views, width = images.repeat(2, 0), int(extents[0, 0])
        views[1, :, :width] = images[0, :, width - 1 :: -1]
        yield index, jax.device_get(jitted(weights, views, extents.repeat(2, 0)))
