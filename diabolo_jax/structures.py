"""What a model predicts for one image, as arrays of fixed shapes. A batch adds a leading axis."""

from typing import NamedTuple

from jaxtyping import Float, Int

from data_pipelines.batch import Array

IMPOSSIBLE = -1e4
"""A logit."""


class Detections(NamedTuple):
    """Detected or given boxes, in the pixels of the letterboxed image. A score of 0 is padding."""

    boxes: Float[Array, "instances 4"]
    classes: Int[Array, " instances"]
    scores: Float[Array, " instances"]


class Triplets(NamedTuple):
    """Every instance as a subject. A score of 0 is no prediction."""

    agent_scores: Float[Array, "instances verbs"]
    targets: Int[Array, "instances roles best"]
    """An instance, or NONE for no target."""
    scores: Float[Array, "instances roles best"]


class Vocabulary(NamedTuple):
    """The weights of some phrases. They are an argument of the model, and change no program."""

    kernel: Float[Array, "channels phrases"]
    """On the spatial branch's features of a pair."""
    classes: Float[Array, "classes phrases"]
    """The bias for a target of each class."""
    texts: Float[Array, "width phrases"]
    alone: Float[Array, " phrases"]
    """The bias for the verb without a target."""


class PaddedPredictions(NamedTuple):
    detections: Detections
    triplets: Triplets | None
    """None where the taxonomy has no verbs."""
