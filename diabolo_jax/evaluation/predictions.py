"""What the evaluator scores, in the pixels of the original photos."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from data_pipelines.taxonomy import Id, Pair


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each detected person, and a flat list of their triplets."""

    image_ids: Sequence[Id]
    person_boxes: Float[np.ndarray, "rows 4"]
    agent_scores: Float[np.ndarray, "rows verbs"]
    """NaN is no prediction."""
    triplet_rows: Int[np.ndarray, " triplets"]
    triplet_roles: Int[np.ndarray, " triplets"]
    """Positions in `Taxonomy.roles`."""
    target_boxes: Float[np.ndarray, "triplets 4"]
    """All NaN says that the role has no target."""
    triplet_scores: Float[np.ndarray, " triplets"]
    target_classes: Int[np.ndarray, " triplets"] | None = None
    """NONE without a target, or for a class that the taxonomy lacks. Rows give no classes."""
    notes: Sequence[str] = ()
    """What a reader of the scores should know about the file that these came from."""
    learned: Collection[Pair] | None = None
    """The pairs whose labels the model has learned from. A file does not tell."""


@dataclass(frozen=True, eq=False)
class DetectedBoxes:
    """Every detected instance, people and objects alike."""

    image_ids: Sequence[Id]
    boxes: Float[np.ndarray, "detections 4"]
    classes: Int[np.ndarray, " detections"]
    scores: Float[np.ndarray, " detections"]
