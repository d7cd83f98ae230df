"""A split's labels as flat arrays, cleaned as the official scripts clean them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE, SUBJECT, TARGET, VERB, Scene, check_same_split
from data_pipelines.taxonomy import Id, Taxonomy


@dataclass(frozen=True, eq=False)
class People:
    """Every true person, labelled or not, in photo order."""

    photos: Int[np.ndarray, " people"]
    boxes: Float[np.ndarray, "people 4"]
    labelled: Bool[np.ndarray, " people"]
    does: Bool[np.ndarray, "people verbs"]


@dataclass(frozen=True, eq=False)
class Positives:
    """Every true triplet, by person and then role. A role without a target is one triplet."""

    photos: Int[np.ndarray, " positives"]
    people: Int[np.ndarray, " positives"]
    roles: Int[np.ndarray, " positives"]
    target_boxes: Float[np.ndarray, "positives 4"]
    """NaN without a target."""
    target_classes: Int[np.ndarray, " positives"]
    """NONE without a target."""


@dataclass(frozen=True, eq=False)
class Truth:
    """What there is to find. A photo is known by its position among the scenes."""

    people: People
    positives: Positives

    @classmethod
    def of(cls, scenes: Sequence[Scene], taxonomy: Taxonomy, clip: bool = True) -> "Truth":
        photos = np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes])
        classes = np.concatenate([scene.classes for scene in scenes]).astype(int)
        labelled = np.concatenate([scene.labelled for scene in scenes])
        boxes = _pixel_boxes(scenes, photos, clip)
        kept = ~np.concatenate([scene.ignored for scene in scenes])
        if not taxonomy.protocol.keep_empty_boxes:
            areas = np.concatenate([scene.areas for scene in scenes])
            kept &= (areas > 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        is_person = kept & np.array(taxonomy.is_subject)[classes]

        interactions = _interactions(scenes, kept)
        subjects = interactions[:, SUBJECT]
        interactions = interactions[(subjects != NONE) & (is_person & labelled)[subjects]]
        does = np.zeros((len(boxes), len(taxonomy.verbs)), bool)
        does[interactions[:, SUBJECT], interactions[:, VERB]] = True

        subjects, roles, targets = _triplets(interactions, taxonomy).T
        return cls(
            People(photos[is_person], boxes[is_person], labelled[is_person], does[is_person]),
            Positives(
                photos=photos[subjects],
                people=np.cumsum(is_person)[subjects] - 1,
                roles=roles,
                target_boxes=np.where((targets == NONE)[:, None], np.nan, boxes[targets]),
                target_classes=np.where(targets == NONE, NONE, classes[targets]),
            ),
        )


def find_photos(ids: Sequence[Id], scenes: Sequence[Scene]) -> Int[np.ndarray, " ids"]:
    """Each id's position among the scenes, or NONE. Refuses the ids of another split."""
    positions = {scene.id: position for position, scene in enumerate(scenes)}
    check_same_split("The predictions", ids, positions)
    return np.array([positions.get(photo, NONE) for photo in ids], np.int32)


def _pixel_boxes(
    scenes: Sequence[Scene], photos: Int[np.ndarray, " instances"], clip: bool
) -> Float[np.ndarray, "instances 4"]:
    """Each true box from its first pixel to its last."""
    boxes = np.concatenate([scene.boxes for scene in scenes], dtype=np.float64)
    boxes[:, 2:] = np.maximum(boxes[:, :2], boxes[:, 2:] - 1)
    last_pixels = np.array([(scene.width - 1, scene.height - 1) * 2 for scene in scenes])
    return (boxes.clip(0, last_pixels[photos]) if clip else boxes).astype(np.float32)


def _interactions(
    scenes: Sequence[Scene], kept: Bool[np.ndarray, " instances"]
) -> Int[np.ndarray, "interactions 4"]:
    """All interactions, with instances numbered through the split and dropped ones as NONE."""
    local = np.concatenate([scene.interactions for scene in scenes]).astype(int)
    starts = np.cumsum([0] + [len(scene.boxes) for scene in scenes[:-1]])
    shifted = local + np.repeat(starts, [len(scene.interactions) for scene in scenes])[:, None]
    shifted[:, VERB] = NONE
    interactions = np.where((local != NONE) & kept[shifted], shifted, NONE)
    interactions[:, VERB] = local[:, VERB]
    return interactions


def _triplets(
    interactions: Int[np.ndarray, "interactions 4"], taxonomy: Taxonomy
) -> Int[np.ndarray, "triplets 3"]:
    """The distinct (subject, role, target) rows, sorted."""
    parts = [np.empty((0, 3), int)]
    for index, role in enumerate(taxonomy.roles):
        done = interactions[interactions[:, VERB] == role.verb]
        subjects, targets = done[:, SUBJECT], done[:, TARGET + role.slot]
        # A row without a target adds nothing for a person who has one in another row.
        counts = (targets != NONE) | ~np.isin(subjects, subjects[targets != NONE])
        parts.append(np.stack([subjects, np.full_like(subjects, index), targets], 1)[counts])
    return np.unique(np.concatenate(parts), axis=0)
