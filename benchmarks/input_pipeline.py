"""The training pipeline's speed, resuming and reading, on a small set's photos enlarged to 640 px.

python -m benchmarks.input_pipeline ROOT [--sizes 896 256]
"""

import argparse
import io
import itertools
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from PIL import Image

from data_pipelines import datasets, pipeline, records
from data_pipelines.datasets.source import Source
from data_pipelines.media import photos
from data_pipelines.scene import Scene
from data_pipelines.settings import DataSettings

PHOTOS = 400
COCO_PHOTOS = 118_000
WARM_UP_BATCHES = 5
TIMED_BATCHES = 30


def enlarged(scene: Scene) -> Scene:
    """At about the size of COCO's own files."""
    assert isinstance(scene.image, Path)
    width, height = photos.fit(scene.width, scene.height, 640)
    photo = photos.decode(scene.image.read_bytes()).resize(
        (width, height), Image.Resampling.NEAREST
    )
    photo.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    boxes = scene.boxes * width / scene.width
    return replace(scene, image=file.getvalue(), width=width, height=height, boxes=boxes)


def prepare_enlarged(settings: DataSettings) -> records.Records:
    split = datasets.find(settings, "interactions").read()
    split = replace(split, scenes=[enlarged(scene) for scene in split.scenes[:PHOTOS]])
    with mock.patch.object(datasets, "find", return_value=Source("enlarged", (), lambda: split)):
        return records.prepare(settings, "interactions")


def measure(prepared: records.Records, settings: DataSettings) -> str:
    batches = pipeline.training_batches({"interactions": prepared}, settings, seed=0)
    for _ in range(WARM_UP_BATCHES):
        next(batches)
    wall, cpu = time.perf_counter(), time.process_time()
    images = sum(len(batch.images) for batch in itertools.islice(batches, TIMED_BATCHES))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return f"{images / cpu:.0f} images a second a core, {images / wall:.0f} a second in all"


def as_large_as_coco(prepared: records.Records) -> records.Records:
    """Its manifest lists the same files over and over."""
    shards = prepared.manifest.shards * (COCO_PHOTOS // prepared.count)
    large = replace(prepared, manifest=replace(prepared.manifest, shards=shards))
    vars(large)["verb_weights"] = prepared.verb_weights  # Its truth is still the small set's.
    return large


def first_batch(prepared: records.Records, settings: DataSettings, step: int) -> float:
    began = time.perf_counter()
    next(pipeline.training_batches({"interactions": prepared}, settings, 0, step))
    return time.perf_counter() - began


def bytes_read(prepared: records.Records, settings: DataSettings, hosts: int) -> int:
    """By all the hosts, for the same batches."""
    before = psutil.Process().io_counters().read_chars
    for rows in np.split(np.arange(settings.batch_interactions), hosts):
        batches = pipeline.training_batches({"interactions": prepared}, settings, 0, 0, set(rows))
        deque(itertools.islice(batches, TIMED_BATCHES), maxlen=0)
    return psutil.Process().io_counters().read_chars - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="a data.root with COCO and V-COCO")
    parser.add_argument("--sizes", type=int, nargs="+", default=[896, 256])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        settings = DataSettings(root=args.root, records=scratch, batch_coco=0)
        prepared = prepare_enlarged(settings)
        shard_bytes = sum(shard.size for shard in prepared.manifest.shards)
        print(f"{prepared.count} photos of {shard_bytes / prepared.count / 1000:.0f} kB")
        for size in args.sizes:
            print(f"{size} px: {measure(prepared, replace(settings, image_size=size))}")
        large, settings = as_large_as_coco(prepared), replace(settings, image_size=128)
        for step in (0, large.count // settings.batch_interactions - 10):
            seconds = first_batch(large, settings, step)
            print(f"Of {large.count:,} photos, step {step} is ready in {seconds:.2f} s")
        one, eight = (bytes_read(large, settings, hosts) for hosts in (1, 8))
        print(f"1 host reads {one / 1e6:.0f} MB, and 8 hosts {eight / one:.2f} times that")


if __name__ == "__main__":
    main()
