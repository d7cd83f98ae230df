"""Predictions as Label Studio tasks, to be corrected there and then trained on."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from data_pipelines.formats.own.label_studio import INSTRUMENT, LOCAL_FILES, VERB_CHOICES
from data_pipelines.taxonomy import Taxonomy

IMAGE, CLASSES = "image", "label"
"""The names of two tags of the labelling config, which results refer to."""

Json = dict[str, Any]


def to_task(line: Json) -> Json:
    """A line of `predict`'s JSON as a task with pre-annotations. A file is a JSON list of them."""
    # Label Studio serves nothing above its root, so the path starts at a folder above the photo.
    path = PurePath(line["image"])
    inside = "/".join(part for part in path.parts if part not in ("..", path.anchor))
    address = f"{LOCAL_FILES}?d={quote(inside, errors='surrogateescape')}"
    results = [*_rectangles(line), *_verbs(line)]
    return {
        "data": {IMAGE: address} | {key: line[key] for key in ("split", "group") if key in line},
        "predictions": [{"model_version": "diabolo", "result": results}],
    }


def labelling_config(taxonomy: Taxonomy) -> str:
    """The XML for a project's labelling interface. Label Studio drops labels that it lacks."""
    verbs = [*taxonomy.verb_indices]
    relations = [verbs[role.verb] + INSTRUMENT * role.slot for role in taxonomy.roles]
    view = ElementTree.Element("View")

    def add(tag: str, child: str, values: list[str], **attributes: str) -> None:
        if values:
            element = ElementTree.SubElement(view, tag, attributes)
            for value in values:
                ElementTree.SubElement(element, child, value=value)

    add(
        "RectangleLabels",
        "Label",
        [*taxonomy.classes],
        name=CLASSES,
        toName=IMAGE,
        canRotate="false",
    )
    ElementTree.SubElement(view, "Image", name=IMAGE, value=f"${IMAGE}", zoomControl="true")
    on_a_box = {"perRegion": "true", "choice": "multiple", "showInline": "true"}
    add("Choices", "Choice", verbs, name=VERB_CHOICES, toName=IMAGE, **on_a_box)
    add("Relations", "Relation", relations, choice="multiple")
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def _rectangles(line: Json) -> Iterator[Json]:
    for index, instance in enumerate(line["instances"]):
        score = {"score": instance["score"]} if "score" in instance else {}
        yield _region(line, index, CLASSES, "rectanglelabels", [instance["label"]]) | score


def _verbs(line: Json) -> Iterator[Json]:
    """Label Studio keeps one relation from one box to another, so it carries all their verbs."""
    labels: dict[tuple[int, int | None], dict[str, None]] = defaultdict(dict)
    for row in line["interactions"]:
        subject, verb, target, tool = row["subject"], row["verb"], row["target"], row["instrument"]
        labels[subject, target][verb] = None
        if tool is not None:
            labels[subject, tool][verb + INSTRUMENT] = None
    for (subject, other), names in labels.items():
        if other is None:
            yield _region(line, subject, VERB_CHOICES, "choices", list(names))
        else:
            ends = {"from_id": f"box{subject}", "to_id": f"box{other}"}
            yield {"type": "relation", **ends, "direction": "right", "labels": list(names)}


def _region(line: Json, index: int, tag: str, kind: str, names: list[str]) -> Json:
    """Something said about one box."""
    width, height = line["width"], line["height"]
    corners = zip(line["instances"][index]["box"], (width, height) * 2, strict=True)
    x1, y1, x2, y2 = (100 * corner / side for corner, side in corners)
    return {
        "id": f"box{index}",
        "type": kind,
        "from_name": tag,
        "to_name": IMAGE,
        "original_width": width,
        "original_height": height,
        "image_rotation": 0,
        "value": {
            "x": x1,
            "y": y1,
            "width": x2 - x1,
            "height": y2 - y1,
            "rotation": 0,
            kind: names,
        },
    }
