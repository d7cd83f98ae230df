"""The fixed-shape arrays that the input pipeline hands to the model."""

from typing import Any, NamedTuple, TypeAlias

from jaxtyping import Bool, Float, Int, UInt8

from data_pipelines.scene import NONE

Array: TypeAlias = Any
"""NumPy's on the host, JAX's in the step."""

MEAN_COLOUR = (124, 116, 104)
"""ImageNet's, which fills the square to the right of a photo and below it."""


class Labels(NamedTuple):
    """One training image's labels, in its own pixels. A batch adds a leading axis."""

    extent: Float[Array, "2"]
    """The width and height that the photo covers in its square."""
    boxes: Float[Array, "instances 4"]
    classes: Int[Array, " instances"]
    """NONE marks padding."""
    crowd: Bool[Array, " instances"]
    """A crowd is no instance, and the anchors on it are no background."""
    labelled: Bool[Array, " instances"]
    interactions: Int[Array, "interactions 4"]
    """As in `Scene`. A subject of NONE marks padding."""
    known_classes: Bool[Array, " classes"]
    """The classes that this image has boxes for throughout. Only these are taught as background."""
    verb_weights: Float[Array, " verbs"]
    """How much each verb counts in the learned pairing's losses."""
    has_verbs: Bool[Array, ""]
    """False for detection-only images."""

    @property
    def is_instance(self) -> Bool[Array, " instances"]:
        return (self.classes != NONE) & ~self.crowd


class Batch(NamedTuple):
    """What one training step learns from."""

    images: UInt8[Array, "batch size size 3"]
    labels: Labels


class Photos(NamedTuple):
    """A batch to evaluate: each photo resized to fit the square, and pasted top left."""

    images: UInt8[Array, "batch size size 3"]
    extents: Float[Array, "batch 2"]
    """The width and height that each photo covers in its square."""
    indices: Int[Array, " batch"]
    """Each photo's position among its split's scenes. NONE marks padding."""
