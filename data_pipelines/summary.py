"""What a stream's records hold, and what was left out of them or will be left out of training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill

from data_pipelines import training_labels
from data_pipelines.manifest import Manifest
from data_pipelines.scene import SUBJECT, VERB, Scene
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy

NAMES_SHOWN = 5
CLASSES_SHOWN = 50
"""Longer lists, such as COCO's, would bury the rest."""


@dataclass(frozen=True)
class Summary:
    """`str` gives it as text."""

    name: str
    photos: int
    boxes: int
    classes: Mapping[str, int]
    """The boxes by class."""
    subjects: Mapping[str, int]
    """The interactions by their subject's class."""
    interactions: Mapping[str, int]
    """By verb."""
    faults: Mapping[str, Sequence[str]]
    """For each reason, a name for every thing that was found wrong."""
    adjusted: Mapping[str, int]
    """How much of the labels training changes, by kind. Scoring sees them as given."""

    def __str__(self) -> str:
        total = sum(self.interactions.values())
        lines = [
            f"{self.name}: {self.photos:,} photos, {self.boxes:,} boxes, {total:,} interactions"
        ]
        if len(self.classes) <= CLASSES_SHOWN:
            lines.append(_counts("class", self.classes))
        if self.interactions:
            lines += [_counts("subject", self.subjects), _counts("verb", self.interactions)]
        for why, names in self.faults.items():
            lines.append(f"  {why}: {len(names):,}")
            lines += [f"    {name}" for name in names[:NAMES_SHOWN]]
            if len(names) > NAMES_SHOWN:
                lines.append(f"    and {len(names) - NAMES_SHOWN:,} more, named in manifest.json")
        lines += [f"  in training, {what}: {count:,}" for what, count in self.adjusted.items()]
        return "\n".join(lines)


def _counts(kind: str, counts: Mapping[str, int]) -> str:
    text = ", ".join(f"{name}={count:,}" for name, count in counts.items())
    return fill(text, 100, initial_indent=f"  by {kind}: ", subsequent_indent="    ")


def summarise(manifest: Manifest, scenes: Sequence[Scene], settings: DataSettings) -> Summary:
    classes: Counter[int] = Counter()
    subjects: Counter[int] = Counter()
    verbs: Counter[int] = Counter()
    adjusted: Counter[str] = Counter()
    for scene in scenes:
        classes.update(scene.classes.tolist())
        subjects.update(scene.classes[scene.interactions[:, SUBJECT]].tolist())
        verbs.update(scene.interactions[:, VERB].tolist())
        adjusted.update(_adjustments(scene, manifest.taxonomy, settings))
    return Summary(
        name=manifest.name,
        photos=len(scenes),
        boxes=sum(len(scene.boxes) for scene in scenes),
        classes={name: classes[i] for i, name in enumerate(manifest.taxonomy.classes)},
        subjects={
            name: subjects[i]
            for i, name in enumerate(manifest.taxonomy.classes)
            if name in manifest.taxonomy.subjects
        },
        interactions={verb.name: verbs[i] for i, verb in enumerate(manifest.taxonomy.verbs)},
        faults=manifest.faults,
        adjusted=dict(+adjusted),
    )


def _adjustments(scene: Scene, taxonomy: Taxonomy, settings: DataSettings) -> dict[str, int]:
    boxes = training_labels.clipped_boxes(scene)
    clipped = (boxes != scene.boxes).any(axis=1) & training_labels.has_extent(boxes)
    clean = training_labels.clean(scene)
    kept = training_labels.within_padding(clean, taxonomy, settings)
    return {
        "boxes clipped to the photo": int(clipped.sum()),
        "empty boxes dropped": len(scene.boxes) - len(clean.boxes),
        "interactions dropped as repeats, or with an empty or crowd box": (
            len(scene.interactions) - len(clean.interactions)
        ),
        "instances beyond data.max_instances": len(clean.boxes) - len(kept.boxes),
        "interactions beyond data.max_instances or data.max_interactions": (
            len(clean.interactions) - len(kept.interactions)
        ),
    }
