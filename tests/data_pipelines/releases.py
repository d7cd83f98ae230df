"""Writes small datasets in the layouts of the real releases."""

import json
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from data_pipelines import datasets
from data_pipelines.scene import NONE
from data_pipelines.settings import DataSettings

CLASSES = {1: "person", 49: "knife", 61: "cake"}
WIDTH, HEIGHT = 40, 30


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def write_photo(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (WIDTH, HEIGHT)).save(path)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    write(path, content)


def box(id, photo, category, bbox=(1, 2, 10, 20), **more):
    return {"id": id, "image_id": photo, "category_id": category, "bbox": list(bbox), **more}


def instances(photos, boxes, classes=CLASSES, file_name=lambda id: f"{id}.jpg"):
    size = {"width": WIDTH, "height": HEIGHT}
    return {
        "images": [{"id": id, "file_name": file_name(id), **size} for id in photos],
        "annotations": boxes,
        "categories": [{"id": id, "name": name} for id, name in classes.items()],
    }


def verb_list(name, roles, rows):
    """Each row is (photo, person, label, an id for each role)."""
    photos, people, labels, *actors = map(list, zip(*rows, strict=True))
    return {
        "action_name": name,
        "role_name": ["agent", *roles],
        "image_id": photos,
        "ann_id": people,
        "label": labels,
        "role_object_id": [id for column in (people, *actors) for id in column],
    }


def entity(id, category, actions=None, vertices=(0.1, 0.2, 0.5, 0.9)):
    """Each action is (verb, target, instrument)."""
    geometry = {"geometryType": 1, "isNormalized": True, "vertices": list(vertices)}
    found = {"id": id, "category": category, "geometry": geometry}
    if actions is not None:
        keys = ("value", "targetId", "instrumentId")
        found["actions"] = [dict(zip(keys, action, strict=True)) for action in actions]
    return found


def named_rows(split, index=0):
    """A scene's interactions as (subject, verb's name, target, instrument), with None for NONE."""
    return [
        (subject, split.taxonomy.verbs[verb].name, *(None if at == NONE else at for at in actors))
        for subject, verb, *actors in split.scenes[index].interactions.tolist()
    ]


def ids_of(split):
    return [scene.id for scene in split.scenes]


@dataclass
class Root:
    """A `data.root`. In COCO's photo `n`, person `10n` cuts cake `10n + 2` with knife `10n + 1`.

    Person `10n + 3` is there too, without labels.
    """

    path: Path

    def settings(self, **settings):
        return DataSettings(root=str(self.path), **settings)

    def find(self, stream, **settings):
        return datasets.find(self.settings(**settings), stream)

    def read(self, stream, **settings):
        return self.find(stream, **settings).read()

    def coco(self, year=2017, nested=False, train=(1, 2, 3, 5, 6, 7), val=(4, 8)):
        for part, photos in {f"train{year}": train, f"val{year}": val}.items():
            prefix = f"COCO_{part}_" if year == 2014 else ""
            names = {id: f"{prefix}{id:012}.jpg" for id in photos}
            boxes = [
                box(10 * id + offset, id, category)
                for id in photos
                for offset, category in enumerate((1, 49, 61, 1))
            ]
            content = instances(photos, boxes, file_name=names.get)
            write(self.path / f"coco/annotations/instances_{part}.json", content)
            for name in names.values():
                write_photo(self.path / ("coco/images" if nested else "coco") / part / name)
        return self

    def vcoco(self, train=(1,), val=(2,), test=(3, 4)):
        splits = {"train": train, "val": val, "trainval": train + val, "test": test}
        for split, photos in splits.items():
            cuts = [(id, 10 * id, 1, 10 * id + 1, 10 * id + 2) for id in photos]
            lists = [
                verb_list("cut", ["instr", "obj"], cuts),
                verb_list("stand", [], [(id, 10 * id, 0) for id in photos]),
            ]
            write(self.path / f"v-coco/data/vcoco/vcoco_{split}.json", lists)
            write(self.path / f"v-coco/data/splits/vcoco_{split}.ids", _lines(photos))
        return self

    def h2o(self, split, labels, photos=None):
        """`labels` has each id's entities. `photos` says which have one, if not all."""
        write(self.path / f"h2o/release/images_{split}.ids", _lines(labels))
        for id, entities in labels.items():
            if entities is not None:
                write(self.path / f"h2o/release/labels/{split}/{id}.json", {"entities": entities})
        for id in labels if photos is None else photos:
            write_photo(self.path / f"h2o/photos/{split}_images/{id}.jpg")
        return self


def _lines(ids):
    return "".join(f"{id}\n" for id in ids)
