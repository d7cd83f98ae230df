"""What a stream's records hold, and what was left out of them or will be left out of training."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill

import numpy as np

from data_pipelines import training_labels
from data_pipelines.manifest import Manifest
from data_pipelines.scene import SUBJECT, VERB, Scene
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy

NAMES_SHOWN = 5
CLASSES_SHOWN = 50
"""Longer lists, such as COCO's, would bury the rest."""


class Summary:
    """`str` gives it as text."""

    def __init__(self, manifest: Manifest, scenes: Sequence[Scene], settings: DataSettings) -> None:
        taxonomy = manifest.taxonomy
        classes, verbs = taxonomy.classes, [*taxonomy.verb_indices]
        self.name, self.faults, self.photos = manifest.name, manifest.faults, len(scenes)
        self.boxes = sum(len(scene.boxes) for scene in scenes)
        self.classes = _count(classes, (scene.classes for scene in scenes))
        self.interactions = _count(verbs, (scene.interactions[:, VERB] for scene in scenes))
        doers = _count(classes, (each.classes[each.interactions[:, SUBJECT]] for each in scenes))
        self.subjects = {name: doers[name] for name in classes if name in taxonomy.subjects}
        adjusted: Counter[str] = Counter()
        for scene in scenes:
            adjusted.update(_adjustments(scene, taxonomy, settings))
        self.adjusted = dict(+adjusted)
        """How much of the labels training changes, by kind. Scoring sees them as given."""

    def __str__(self) -> str:
        total = sum(self.interactions.values())
        lines = [
            f"{self.name}: {self.photos:,} photos, {self.boxes:,} boxes, {total:,} interactions"
        ]
        if len(self.classes) <= CLASSES_SHOWN:
            lines.append(_line("class", self.classes))
        if self.interactions:
            lines += [_line("subject", self.subjects), _line("verb", self.interactions)]
        for why, names in self.faults.items():
            lines.append(f"  {why}: {len(names):,}")
            lines += [f"    {name}" for name in names[:NAMES_SHOWN]]
            if len(names) > NAMES_SHOWN:
                lines.append(f"    and {len(names) - NAMES_SHOWN:,} more, named in manifest.json")
        lines += [f"  in training, {what}: {count:,}" for what, count in self.adjusted.items()]
        return "\n".join(lines)


def _line(kind: str, counts: Mapping[str, int]) -> str:
    text = ", ".join(f"{name}={count:,}" for name, count in counts.items())
    return fill(text, 100, initial_indent=f"  by {kind}: ", subsequent_indent="    ")


def _count(names: Sequence[str], indices: Iterable[np.ndarray]) -> dict[str, int]:
    counts = Counter(index for each in indices for index in each.tolist())
    return {name: counts[index] for index, name in enumerate(names)}


def _adjustments(given: Scene, taxonomy: Taxonomy, settings: DataSettings) -> dict[str, int]:
    scene = training_labels.one_box_each(given, taxonomy)
    boxes = training_labels.clipped_boxes(scene)
    clipped = (boxes != scene.boxes).any(axis=1) & training_labels.has_extent(boxes)
    clean = training_labels.clean(scene)
    kept = training_labels.within_padding(clean, taxonomy, settings)
    return {
        "boxes merged with another of the same instance": len(given.boxes) - len(scene.boxes),
        "boxes clipped to the photo": int(clipped.sum()),
        "empty boxes dropped": len(scene.boxes) - len(clean.boxes),
        "interactions dropped as repeats, or with an empty or crowd box": (
            len(given.interactions) - len(clean.interactions)
        ),
        "instances beyond data.max_instances": len(clean.boxes) - len(kept.boxes),
        "interactions beyond data.max_instances or data.max_interactions": (
            len(clean.interactions) - len(kept.interactions)
        ),
    }
