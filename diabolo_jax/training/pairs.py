"""Labels without photos, which teach the spatial branch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_pipelines.batch import Labels
from data_pipelines.errors import UserError
from data_pipelines.formats.pairs import read_pairs
from data_pipelines.records import Records
from data_pipelines.scene import SUBJECT, TARGET, VERB, Scene
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_labels import to_labels
from diabolo_jax.settings import Settings

SLOTS = 16


def pair_scenes(records: Records, split: Records, settings: Settings) -> list[Scene]:
    """Those of `data.pairs`, but for photos that are trained on in full, or scored."""
    if not settings.data.pairs:
        return []
    taken = {
        each.dataset.coco_id(scene.id) for each in (records, split.whole) for scene in each.scenes()
    }
    scenes = read_pairs(Path(settings.data.pairs).expanduser(), records.taxonomy)
    if not (new := [scene for scene in scenes if scene.id not in taken]):
        raise UserError(f"{settings.data.pairs} adds no photo to the dataset's. Drop data.pairs.")
    return new


def with_bystanders(scenes: Sequence[Scene], donors: Sequence[Scene], seed: int) -> list[Scene]:
    """Each gets the bystanders of some training photo, or every box would be somebody's target."""
    idle = [_bystanders(donor) for donor in donors]

    def joined(scene: Scene, donor: int) -> Scene:
        (boxes, classes), side = idle[donor], max(scene.width, scene.height)
        boxes, classes = np.vstack([scene.boxes, boxes * side]), np.r_[scene.classes, classes]
        whole = Scene.of(scene.id, None, (side, side), boxes, classes, scene.interactions)
        whole.labelled[: len(scene.labelled)] = scene.labelled
        return whole

    drawn = np.random.default_rng(seed).integers(len(donors), size=len(scenes))
    return list(map(joined, scenes, drawn))


def square_labels(
    scenes: Sequence[Scene], taxonomy: Taxonomy, weights: np.ndarray, settings: Settings
) -> list[Labels]:
    """At the images' size. A verb that none of the scenes lists is not taught by them."""
    data, side = replace(settings.data, max_instances=SLOTS), settings.data.image_size
    listed = [verb for scene in scenes for verb in scene.interactions[:, VERB]]
    weights = weights * np.isin(np.arange(len(weights)), listed)

    def labels(scene: Scene) -> Labels:
        boxes = scene.boxes * side / max(scene.width, scene.height)
        return to_labels(
            replace(scene, boxes=boxes, width=side, height=side), taxonomy, data, weights
        )

    return list(map(labels, scenes))


def _bystanders(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Their boxes, as shares of the longer side, and their classes."""
    busy = np.r_[scene.interactions[:, SUBJECT], scene.interactions[:, TARGET:].ravel()]
    idle = ~scene.crowd & ~np.isin(np.arange(len(scene.boxes)), busy)
    return scene.boxes[idle] / max(scene.width, scene.height), scene.classes[idle]
