"""Boxes as detectors give them, for the learned head to train on."""

import jax
import jax.numpy as jnp
from jax import Array

from data_pipelines.batch import Labels
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.ops.boxes import area, sizes
from diabolo_jax.structures import Detections

EXACT_SHARE = 0.4
"""Of the images, in which the true boxes are given as they are, but for a slight jitter."""
COPIES = 4
"""About how many stray copies of true boxes the other images get."""
SMALL = 0.08
"""The side, as a share of the image's, of a box that is hard to detect."""


def simulate(labels: Labels, taxonomy: Taxonomy, side: int, key: Array) -> Detections:
    """The true boxes: jittered, duplicated, mislabelled and missing, the more so as scores fall."""
    real, count = labels.is_instance, len(labels.boxes)
    of_chances, of_jitter = jax.random.split(key)
    exact, source, doubt, mistaken, guess, seen = jax.random.uniform(of_chances, (6, count))
    exact = exact[0] < EXACT_SHARE

    # Each slot of the padding may hold a copy of a true box.
    drawn = jnp.searchsorted(real.cumsum(), source * real.sum(), "right", method="compare_all")
    origin = jnp.where(real, jnp.arange(count), drawn % count)
    boxes, classes = labels.boxes[origin], jnp.maximum(labels.classes[origin], 0)
    hardness = jnp.clip(1.5 * SMALL / (jnp.sqrt(area(boxes)) / side + SMALL / 2), 0.2, 2)
    scores = jnp.where(real, 1 - 0.9 * jnp.minimum(hardness, 1) * doubt**2, 0.05 + 0.9 * doubt)
    kept = jnp.where(real, seen > 0.15 * hardness, real.any() & (seen * (~real).sum() < COPIES))
    scores = jnp.where(exact, real, scores * kept)

    spread = jnp.where(exact, 0.02, 0.03 + 0.17 * (1 - scores) + 0.15 * ~real)
    boxes += jnp.tile(sizes(boxes), 2) * spread[:, None] * jax.random.normal(of_jitter, (count, 4))
    boxes = jnp.sort(boxes.reshape(count, 2, 2), 1).reshape(count, 4)

    is_object = ~jnp.asarray(taxonomy.is_subject)[classes]
    wrong = is_object & (mistaken < (1 - scores) * jnp.where(real, 0.3, 1))
    classes = jnp.where(wrong, (guess * len(taxonomy.classes)).astype(classes.dtype), classes)
    return Detections(boxes, classes, scores)
