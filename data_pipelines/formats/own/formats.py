"""Tells the format of a label file from its content, whatever its name."""

import re
from collections.abc import Iterator
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.formats.draft import Dropped
from data_pipelines.formats.files import read_bytes
from data_pipelines.formats.own.coco_export import read_export
from data_pipelines.formats.own.entries import PhotoLabels
from data_pipelines.formats.own.json_lines import read_lines
from data_pipelines.formats.own.label_studio_tasks import read_tasks
from data_pipelines.formats.own.ppdm_labels import read_ppdm

FORMATS = """These formats are read, as UTF-8 (docs/labels.md):
  JSON Lines: one photo on each line, with "image" and "instances", and no [ ] around the lines
  Label Studio's export as JSON, not JSON-MIN
  PPDM's and QPIC's JSON: a list of photos, with "annotations" and "hoi_annotation"
  COCO's JSON, as CVAT, Roboflow and Label Studio export it, for boxes alone"""
MAX_LINE = 1_000_000
"""Characters. Predictions in the same format may have more."""


def read_entries(
    file: Path, folder: Path, dropped: Dropped, taxonomy_file: Path | None = None
) -> Iterator[PhotoLabels]:
    """Goes by the keys that occur, so that a damaged file gets the message of its own format."""
    with file.open(encoding="utf-8", errors="replace") as text:
        start = text.read(4096).replace("\ufeff", "").lstrip()[:1]
    content = read_bytes(file) if start in ("{", "[") else b""

    def has(key: str) -> bool:
        return bool(re.search(rb'"%s"\s*:' % key.encode(), content))

    is_ours = start == "{" and sum(map(has, ("image", "instances", "interactions"))) >= 2
    if is_ours or not start:
        return read_lines(file, folder, MAX_LINE)
    if start == "[" and has("hoi_annotation"):
        return read_ppdm(file, folder, taxonomy_file)
    if start == "[" and has("data"):
        return read_tasks(file, folder, dropped)
    if start == "{" and has("images") and (has("annotations") or has("categories")):
        return read_export(file, folder, dropped)
    if start == "\ufffd":
        raise UserError(f"{file} is not UTF-8 text. Save the file as UTF-8. {FORMATS}")
    raise UserError(f"{file} is in an unknown format, or is damaged. {FORMATS}")
