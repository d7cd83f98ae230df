"""Training a head over frozen networks, from their cached features and without pixels."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data_pipelines.batch import Labels
from data_pipelines.training_labels import blank_batch
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.heads.phrases import lexicon_taxonomy
from diabolo_jax.models.interfaces import CachedRegions
from diabolo_jax.models.weights import stored_weights, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.structures import Detections
from diabolo_jax.training.lexicon import Pool
from diabolo_jax.training.pairs import SLOTS
from diabolo_jax.training.step import Metrics

LEXICON_SCENES = 3
"""For each photo of a batch."""


class Example(NamedTuple):
    """A photo and its mirror image along the first axis, or else a batch."""

    regions: CachedRegions
    detections: Detections
    labels: Labels
    pairs: Labels | None = None
    """In a batch, a scene without a photo beside each photo."""
    lexicon: Labels | None = None
    """And a few more, whose verbs are the lexicon's entries."""


class Examples(NamedTuple):
    photos: Sequence[Example]
    pairs: Sequence[Labels] = ()
    lexicon: Pool | None = None

    def batches(
        self,
        settings: Settings,
        first_step: int = 0,
        rows: Collection[int] | None = None,
        without: Sequence[int] = (),
    ) -> Iterator[Example]:
        """Each depends only on the seed and its step. Given `rows`, only those of each batch.

        Nothing of the photos at `without` is drawn.
        """
        size, views = settings.data.batch_interactions, 1 + settings.data.flip
        photos = np.setdiff1d(np.arange(len(self.photos)), without)
        labels, chances = self.lexicon or ((), np.ones(1))
        bounds = np.cumsum(chances * ~np.isin(np.arange(len(chances)), without))
        for step in itertools.count(first_step):
            rng, examples = np.random.default_rng([settings.seed, step]), []
            drawn = rng.integers((len(photos), views, max(len(self.pairs), 1)), size=(size, 3))
            scenes = bounds.searchsorted(bounds[-1] * rng.random((size, LEXICON_SCENES)), "right")
            for row in sorted(rows or range(size)):
                photo, view, pair = drawn[row]
                example = jax.tree.map(lambda x, view=view: x[view], self.photos[photos[photo]])
                examples.append(
                    example._replace(
                        pairs=self.pairs[pair] if self.pairs else None,
                        lexicon=_stacked([labels[x] for x in scenes[row]]) if labels else None,
                    )
                )
            yield _stacked(examples)


def losses_on_cached(
    model: Diabolo, batch: Example, settings: Settings, _dtype: Any, key: Array
) -> Metrics:
    side = settings.data.image_size
    model = model if settings.init == "none" else _with_fixed_features(model)
    losses = model.head_losses(batch.detections, batch.regions, side, batch.labels, settings, key)
    flat = jax.tree.map(lambda each: jax.lax.collapse(each, 0, 2), batch.lexicon)
    terms = ("pairs", model.head.pair_loss, batch.pairs), ("lexicon", model.head.lexicon_loss, flat)
    for index, (name, loss, labels) in enumerate(terms, 1):
        if labels:
            keys = jax.random.split(jax.random.fold_in(key, index), len(labels.boxes))
            term = jax.vmap(loss, (0, 0, None))(labels, keys, side)
            losses[name] = getattr(settings.loss, name) * term.batch_mean()
    return losses


def blank_example(model: Diabolo, settings: Settings, entries: int) -> Example:
    """The shapes and types of every batch. `entries` are those of the lexicon, if it trains."""
    data, size = settings.data, settings.data.batch_interactions
    small = replace(data, max_instances=SLOTS)
    labels, pairs = (blank_batch(model.taxonomy, each).labels for each in (data, small))
    scenes = blank_batch(lexicon_taxonomy(model.taxonomy, entries), small).labels
    lexicon = jax.tree.map(lambda each: np.stack([each] * LEXICON_SCENES, 1), scenes)
    slots, half = 2 * data.max_instances, np.float16
    regions = CachedRegions(
        jnp.zeros((size, slots, 4)),
        jnp.zeros((size, slots, model.features.box_channels), half),
        jnp.zeros((size, model.features.image_channels), half),
    )
    detections = Detections(labels.boxes, labels.classes, labels.boxes[..., 0])
    without_photos = pairs if data.pairs else None, lexicon if entries else None
    return jax.eval_shape(lambda x: x, Example(regions, detections, labels, *without_photos))


def _with_fixed_features(model: Diabolo) -> Diabolo:
    """Of a trained spatial branch only the last layer learns. The lexicon reads the rest too."""
    fixed = {
        name: jax.lax.stop_gradient(weight)
        for name, weight in stored_weights(model).items()
        if name.startswith("head/spatial/") and "/output/" not in name
    }
    return with_weights(model, fixed)


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *each: np.stack(each), *trees)
