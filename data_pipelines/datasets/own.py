"""A user's own labels: whatever the file that `data.labels` names holds."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Literal

from data_pipelines.datasets.base import Dataset
from data_pipelines.datasets.source import Source
from data_pipelines.errors import UserError
from data_pipelines.formats.own.label_file import LabelFile, absolute
from data_pipelines.settings import OWN_PATHS, DataSettings, Stream
from data_pipelines.taxonomy import Id, Taxonomy


class OwnLabels(Dataset):
    is_label_file = True

    def source(self, settings: DataSettings, stream: Stream) -> Source:
        file = LabelFile(settings)
        held_out = settings.eval_split
        side = held_out if stream == "evaluation" else "train"
        if (side, held_out) == ("train", "all"):
            raise UserError("data.eval_split=all leaves no photo to train on. Use val or test.")
        return Source(
            name="own-trainval" if (side, held_out) == ("train", "test") else f"own-{side}",
            inputs=(file.path, *filter(None, [file.taxonomy_file])),
            read=partial(file.read, side),
            state=file.state,
        )

    def taxonomy_for(self, settings: DataSettings) -> Taxonomy:
        return self.source(settings, "interactions").read().taxonomy

    def resolve(self, settings: DataSettings, knows_its_photos: bool) -> DataSettings:
        """With full paths, so that a model finds them from any folder, and with its split."""
        given = {key: path for key in OWN_PATHS if (path := getattr(settings, key))}
        paths: dict[str, Any] = {key: str(absolute(path)) for key, path in given.items()}
        settings = replace(settings, **paths)
        if settings.eval_split == "auto":
            return replace(settings, eval_split=_split_to_score(settings, knows_its_photos))
        return settings

    def photo_file(self, settings: DataSettings, scene_id: Id) -> Path | None:
        folder = Path(settings.photos or Path(settings.labels).parent).expanduser()
        return file if (file := folder / str(scene_id)).is_file() else None

    def coco_id(self, scene_id: Id) -> int | None:
        """Of a file that is named as COCO's are."""
        found = re.fullmatch(r"(?:COCO_\w+_)?(\d{12})", PurePath(str(scene_id)).stem)
        return int(found[1]) if found else None

    def coco_ids(self, settings: DataSettings) -> set[str]:
        entries = LabelFile(settings).entries if settings.labels else []
        return {str(id) for entry in entries if (id := self.coco_id(entry.photo.name)) is not None}


def _split_to_score(
    settings: DataSettings, knows_its_photos: bool
) -> Literal["val", "test", "all"]:
    """What `data.eval_split=auto` stands for. A model that knows its photos can be given all."""
    marked = {entry.line.split for entry in LabelFile(settings).entries} if settings.labels else ()
    if "val" in marked and not ("test" in marked and settings.split_rule == "marked"):
        return "val"
    if "test" in marked:
        return "test"
    return "all" if knows_its_photos else "val"
