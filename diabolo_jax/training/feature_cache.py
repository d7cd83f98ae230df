"""What a model's frozen networks make of each photo. It is computed once, and kept on disk."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
import safetensors.numpy
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from data_pipelines import photo_hashes
from data_pipelines.batch import Array
from data_pipelines.records import Records
from diabolo_jax.checkpoints.pretrained import addresses, pretrained_weights
from diabolo_jax.devices import compiler_options, local_mesh, matmul_precision
from diabolo_jax.files import replacing
from diabolo_jax.models.detr.detector import Detr
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.interfaces import DetectorOutputs
from diabolo_jax.models.weights import Weights, stored_weights, with_weights
from diabolo_jax.settings import PredictSettings, Settings
from diabolo_jax.structures import Detections

VERSION = 1
"""Goes up when the same networks would give a photo other numbers."""


class EncodedPhoto(NamedTuple):
    """It depends on no label, so editing those costs nothing here."""

    extent: Float[Array, "2"]
    logits: Float[Array, "queries labels"]
    boxes: Float[Array, "queries 4"]
    """DETR's outputs. Any other detector's detections: a class and a score, and the corners."""
    patches: Float[Array, "2 patches width"]
    """Of the photo and of its mirror image, in half precision."""

    def detections(self, model: Diabolo, settings: PredictSettings) -> Detections:
        if isinstance(model.detector, Detr):
            outputs = DetectorOutputs([], (self.logits, self.boxes))
            return model.detector.detect(outputs, self.extent, settings)
        found = Detections(self.boxes, self.logits[:, 0].astype(np.int32), self.logits[:, 1])
        return jax.tree.map(lambda each: each[: settings.max_instances], found)


def encoded_photos(
    model: Diabolo, records: Records, settings: Settings, indices: Sequence[int]
) -> Iterator[EncodedPhoto]:
    """Those photos of the records, in order. A file is named by its photo's content."""
    folder, positions = _folder(model, records, settings), records.positions
    contents = photo_hashes.pieces(records.manifest.contents, photo_hashes.CONTENT_SIZE)
    paths = {index: folder / f"{contents[positions[index]].hex()}.safetensors" for index in indices}
    if missing := [index for index, path in paths.items() if not _is_whole(path)]:
        print(f"Encoding {len(missing):,} photos, once, into {folder}.", flush=True)
        encoded = _encode(model, records, settings, missing)
        for index, photo in tqdm(encoded, total=len(missing), unit="photo", disable=None):
            with replacing(paths[index]) as file:
                file.write(safetensors.numpy.save(photo._asdict()))
    return (EncodedPhoto(**safetensors.numpy.load_file(path)) for path in paths.values())


def _folder(model: Diabolo, records: Records, settings: Settings) -> Path:
    side = settings.data.image_size
    key = VERSION, addresses(model.settings), side, records.dataset.is_label_file
    digest = hashlib.sha256(repr(key).encode())
    if not isinstance(model.detector, Detr):
        digest.update(repr(_nms(settings)).encode())
        for weight in stored_weights(model.detector).values():
            digest.update(np.asarray(weight).tobytes())
    return platformdirs.user_cache_path("diabolo") / "features" / digest.hexdigest()[:16]


def _nms(settings: Settings) -> PredictSettings:
    slots = max(settings.predict.max_instances, settings.data.max_instances)
    return PredictSettings(settings.predict.candidates, settings.predict.nms_iou, slots)


def _is_whole(path: Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(path, "numpy"):
        return True
    return False


def _encode(
    model: Diabolo, records: Records, settings: Settings, indices: list[int]
) -> Iterator[tuple[int, EncodedPhoto]]:
    from data_pipelines import pipeline  # TensorFlow takes seconds to import.

    def encode(weights: Weights, views: jax.Array, extents: jax.Array) -> EncodedPhoto:
        """The detector's boxes can be mirrored afterwards, so it sees only the first view."""
        network = with_weights(model, weights)
        with matmul_precision(np.float32):
            outputs = network.detector(views[:1], extents[:1], np.float32, False, None)
            patches, _ = network.features(views, extents, None, False)
        if isinstance(model.detector, Detr):
            logits, boxes = outputs.raw
        else:
            boxes, *columns = network.detect(outputs, extents[:1], _nms(settings))
            logits = jnp.stack(columns, -1, dtype=np.float32)
        return EncodedPhoto(extents[0], logits[0], boxes[0], patches.astype(np.float16))

    weights = jax.device_put({**pretrained_weights(model.settings), **stored_weights(model)})
    jitted = jax.jit(encode, compiler_options=compiler_options(local_mesh()))
    side = settings.data.image_size
    for images, extents, (index,) in pipeline.evaluation_batches(records, side, 1, indices):
        views, width = images.repeat(2, 0), int(extents[0, 0])
        views[1, :, :width] = images[0, :, width - 1 :: -1]
        yield index, jax.device_get(jitted(weights, views, extents.repeat(2, 0)))
