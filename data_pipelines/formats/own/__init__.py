"""A user's own labels, as JSON Lines or as a Label Studio export. `docs/labels.md` has both."""

from dataclasses import replace
from functools import partial
from typing import Literal, cast

from data_pipelines.datasets.source import Source, Split
from data_pipelines.errors import UserError
from data_pipelines.formats.own import splits
from data_pipelines.formats.own.label_file import LabelFile
from data_pipelines.identity import coco_id_in
from data_pipelines.scene import Upright
from data_pipelines.settings import DataSettings, Stream


def source(settings: DataSettings, stream: Stream) -> Source:
    file = LabelFile(settings)
    held_out = settings.eval_split
    side = held_out if stream == "evaluation" else "train"
    if (side, held_out) == ("train", "all"):
        raise UserError("data.eval_split=all leaves no photo to train on. Use val or test.")
    return Source(
        name="own-trainval" if (side, held_out) == ("train", "test") else f"own-{side}",
        inputs=(file.path, *filter(None, [file.taxonomy_file])),
        read=partial(_read, file, settings, side),
        state=file.state,
    )


def split_to_score(settings: DataSettings, knows_its_photos: bool) -> Literal["val", "test", "all"]:
    """What `data.eval_split=auto` stands for. A model that knows its photos can be given all."""
    marked = {entry.line.split for entry in LabelFile(settings).entries} if settings.labels else ()
    if "val" in marked:
        return "val"
    if "test" in marked:
        return "test"
    return "all" if knows_its_photos else "val"


def coco_ids(settings: DataSettings) -> set[str]:
    """Of the labelled photos that are named as COCO's are, to keep out of the plain stream."""
    entries = LabelFile(settings).entries if settings.labels else []
    return {str(id) for entry in entries if (id := coco_id_in(entry.photo)) is not None}


def _read(file: LabelFile, settings: DataSettings, side: str) -> Split:
    if (settings.split_rule, settings.eval_split) == ("names", "val"):
        splits.mark_val_by_names(file.entries)
    split = file.read(settings.eval_split, side)
    groups = {entry.photo: str(entry.line.group or "") for entry in file.entries}
    by_id = {str(scene.id): groups[cast(Upright, scene.image).path] for scene in split.scenes}
    return replace(split, groups={id: group for id, group in by_id.items() if group})
