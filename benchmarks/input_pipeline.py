"""Times the training pipeline on 640 px JPEGs, made by enlarging a small set's photos.

python -m benchmarks.input_pipeline ROOT [--sizes 896 256]
"""

import argparse
import io
import itertools
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from PIL import Image

from data_pipelines import datasets, pipeline, records
from data_pipelines.datasets.source import Source
from data_pipelines.media import photos
from data_pipelines.scene import Scene
from data_pipelines.settings import DataSettings

PHOTOS = 400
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


if __name__ == "__main__":
    main()
