"""Scoring on labels that box only the instances that interact (`data.exhaustive=False`)."""

import numpy as np

from data_pipelines.scene import Scene
from diabolo_jax.evaluation.overlap import most_overlapped
from diabolo_jax.inference.split import PhotoPredictions

SOMEONE_ELSE = 0.3
"""With less overlap, a detection is of another person, and no poor box of a labelled one."""


def of_boxed(photo: PhotoPredictions, scene: Scene) -> PhotoPredictions:
    """A person without a box is unlabelled, so what is said of them is neither right nor wrong."""
    rows, boxed = photo.person_boxes, scene.boxes[scene.labelled]
    overlaps = most_overlapped(rows, np.zeros(len(rows), int), boxed, np.zeros(len(boxed), int))[1]
    kept = overlaps >= SOMEONE_ELSE
    triplets = kept[photo.triplet_rows]
    return photo._replace(
        person_boxes=rows[kept],
        agent_scores=photo.agent_scores[kept],
        triplet_rows=(kept.cumsum(dtype=np.int32) - 1)[photo.triplet_rows[triplets]],
        triplet_roles=photo.triplet_roles[triplets],
        target_boxes=photo.target_boxes[triplets],
        triplet_scores=photo.triplet_scores[triplets],
        target_classes=photo.target_classes[triplets],
    )
