"""Labels without photos: the interacting pairs of V-COCO, as UPT's and PViC's JSON has them."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from data_pipelines.errors import UserError
from data_pipelines.formats.files import read_json
from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Taxonomy

SIDE = 640
"""The file gives no sizes. This is the longer side of nearly all of COCO's photos."""

Box = tuple[float, float, float, float]


class _Photo(msgspec.Struct):
    boxes_h: list[Box]
    boxes_o: list[Box]
    actions: list[int]
    objects: list[int]


class _File(msgspec.Struct):
    images: list[int]
    annotations: list[_Photo]
    classes: list[str]
    """Roles, such as `hold obj`."""
    objects: list[str]


def read_pairs(path: Path, taxonomy: Taxonomy) -> Iterator[Scene]:
    """They hold only the instances that interact, and only the verbs that have a target."""
    file = read_json(path, _File, "a file of V-COCO's pairs (docs/pretrained.md)")
    roles = {role.name: role for role in taxonomy.roles}
    classes = {name.casefold(): index for index, name in enumerate(taxonomy.classes)}

    def scene(id: int, photo: _Photo) -> Scene:
        instances: dict[tuple[Box, int], int] = {}
        rows = []
        for subject, target, action, label in zip(*msgspec.structs.astuple(photo), strict=True):
            role, others = roles[file.classes[action].replace(" ", "_")], [NONE, NONE]
            named = (subject, classes["person"]), (target, classes[file.objects[label]])
            who, others[role.slot] = (instances.setdefault(key, len(instances)) for key in named)
            rows.append((who, role.verb, *others))
        boxes, labels = zip(*instances, strict=True)
        side = max(SIDE, round(max(map(max, boxes))))
        return Scene.of(id, None, (side, side), boxes, labels, rows)

    try:
        photos = zip(file.images, file.annotations, strict=True)
        yield from (scene(id, photo) for id, photo in photos if photo.actions)
    except KeyError as name:
        raise UserError(
            f"{path} has {name}, which {taxonomy.name} lacks. Drop data.pairs."
        ) from None
    except (IndexError, ValueError) as error:
        raise UserError(f"{path} has lists that do not agree: {error}. Fetch it again.") from None
