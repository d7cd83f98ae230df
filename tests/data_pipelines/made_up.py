"""Small scenes, and a dataset on disk, for the tests of records and batches."""

import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from data_pipelines import datasets
from data_pipelines.datasets.source import Source, Split
from data_pipelines.errors import MissingDataError
from data_pipelines.scene import Scene
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Category, Taxonomy, Verb

PERSON, BALL, KNIFE = range(3)
SIT, HOLD, CUT = range(3)
ANY = Category("any")
TAXONOMY = Taxonomy(
    name="made-up",
    classes=("person", "ball", "knife"),
    class_ids=(0, "ball", 2**40),
    verbs=(Verb("sit", ANY), Verb("hold", ANY, ("obj",)), Verb("cut", ANY, ("obj", "instr"))),
)


def encode(photo, kind="PNG", **options):
    file = io.BytesIO()
    photo.save(file, kind, **options)
    return file.getvalue()


def noise(width=40, height=30):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def make_scene(boxes=(), classes=None, rows=(), *, labelled=None, crowd=(), ignored=(), **fields):
    """Flags are given as indices. The subjects of the rows are labelled, unless told otherwise."""
    indices = np.arange(len(boxes))
    scene = Scene(
        id=0,
        image=encode(noise()),
        width=40,
        height=30,
        boxes=np.array(boxes, float).reshape(-1, 4),
        classes=np.array([PERSON] * len(boxes) if classes is None else classes, int),
        areas=np.ones(len(boxes)),
        crowd=np.isin(indices, crowd),
        ignored=np.isin(indices, ignored),
        labelled=np.isin(indices, [row[0] for row in rows] if labelled is None else labelled),
        interactions=np.array(rows, int).reshape(-1, 4),
    )
    return replace(scene, **fields)


def serve(monkeypatch, **splits):
    """Makes `datasets.find` give these splits, by stream."""

    def find(settings, stream):
        return Source(stream, (), lambda: splits[stream])

    monkeypatch.setattr(datasets, "find", find)


def find_on_disk(settings, stream):
    """Stands in for `datasets.find`, on what `write_dataset` writes."""
    root = Path(settings.root)
    if not root.exists():
        raise MissingDataError(f"{root} is absent.")

    def read():
        labels = json.loads((root / "labels.json").read_text())
        scenes = [make_scene([box], id=n, image=root / "photos" / n) for n, box in labels.items()]
        return Split(TAXONOMY, scenes)

    return Source("on-disk", (root / "labels.json", root / "photos"), read)


def write_dataset(folder, photos):
    """One 40 x 30 scene for each file name and its bytes. None lists a photo that has no file."""
    root = folder / "root"
    (root / "photos").mkdir(parents=True)
    (root / "labels.json").write_text(json.dumps({name: [1, 2, 11, 12] for name in photos}))
    for name, encoded in photos.items():
        if encoded is not None:
            (root / "photos" / name).write_bytes(encoded)
    return DataSettings(root=str(root), records=str(folder / "records"))
