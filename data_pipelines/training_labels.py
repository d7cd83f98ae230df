"""Turns a scene's labels, as given, into the clean and fixed-size ones that training takes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.batch import Batch, Labels
from data_pipelines.errors import UserError
from data_pipelines.merging import merged
from data_pipelines.scene import NONE, SUBJECT, TARGET, VERB, Scene, without_redundant
from data_pipelines.settings import DataSettings
from data_pipelines.taxonomy import Taxonomy

INSTANCE_FIELDS = ("boxes", "classes", "areas", "crowd", "ignored", "labelled")
RAREST = 1 / 30
"""A verb with less than this share of the mean count gains little more weight."""


def to_labels(
    scene: Scene,
    taxonomy: Taxonomy,
    settings: DataSettings,
    verb_weights: Float[np.ndarray, " verbs"] | float = 1.0,
) -> Labels:
    """One scene's cleaned and padded labels, in its own pixels."""
    scene = within_padding(clean(one_box_each(scene, taxonomy)), taxonomy, settings)
    instances = settings.max_instances
    return Labels(
        extent=np.array([scene.width, scene.height], np.float32),
        boxes=_pad(scene.boxes, instances, 0, np.float32),
        classes=_pad(scene.classes, instances, NONE, np.int32),
        crowd=_pad(scene.crowd, instances, False, np.bool_),
        labelled=_pad(scene.labelled, instances, False, np.bool_),
        interactions=_pad(scene.interactions, settings.max_interactions, NONE, np.int32),
        known_classes=np.full(len(taxonomy.classes), not taxonomy.protocol.boxed_by_pair),
        verb_weights=np.float32(verb_weights) * _known_verbs(scene, taxonomy),
        has_verbs=np.array(bool(taxonomy.verbs)),
    )


def one_box_each(scene: Scene, taxonomy: Taxonomy) -> Scene:
    """Scoring takes the boxes as they are given. A model needs one for each instance."""
    return merged(scene) if taxonomy.protocol.boxed_by_pair and len(scene.interactions) else scene


def _known_verbs(scene: Scene, taxonomy: Taxonomy) -> Bool[np.ndarray, " verbs"]:
    """A verb that a zero-shot split holds out for one of these targets may be done, unlisted."""
    verbs, targets = scene.interactions[:, VERB], scene.interactions[:, TARGET]
    unseen = taxonomy.pair_mask(taxonomy.unseen or ())[:, scene.classes[targets]]
    unseen[verbs] = False
    return unseen.sum(axis=1) == 0


def rarity(counts: Collection[int]) -> Float[np.ndarray, " verbs"]:
    """Weights for verbs with so many interactions, since mean AP counts a rare one as any other.

    They fall with the root of the count, and their mean over all interactions is 1.
    """
    seen = np.maximum([*counts], 1)
    weights = (seen / seen.sum() * len(seen) + RAREST) ** -0.5
    return weights * seen.sum() / (weights @ seen)


def blank_batch(taxonomy: Taxonomy, settings: DataSettings) -> Batch:
    """Has the shapes and types of every training batch, and takes no memory."""
    count, side = settings.batch_interactions + settings.batch_coco, settings.image_size
    scene = Scene.of(0, None, (side, side))
    labels = (
        np.broadcast_to(each, (count, *each.shape)) for each in to_labels(scene, taxonomy, settings)
    )
    return Batch(np.broadcast_to(np.uint8(0), (count, side, side, 3)), Labels(*labels))


class DetectionOnlyLabeller:
    """Labels scenes of another taxonomy to train detection only, matching classes by name."""

    def __init__(self, given: Taxonomy, taxonomy: Taxonomy, settings: DataSettings) -> None:
        positions = {name.casefold(): position for position, name in enumerate(taxonomy.classes)}
        self._classes = np.array([positions.get(name.casefold(), NONE) for name in given.classes])
        self._known = np.isin(np.arange(len(taxonomy.classes)), self._classes)
        if not self._known.any():
            raise UserError(
                "No class of the labels is named as one of COCO's, so its photos would teach "
                "nothing. Set data.batch_coco=0, or name the classes as COCO does, such as person."
            )
        self._taxonomy = taxonomy
        self._settings = settings

    def __call__(self, scene: Scene) -> Labels:
        scene = replace(
            scene,
            classes=self._classes[scene.classes],
            labelled=np.zeros_like(scene.labelled),
            interactions=scene.interactions[:0],
        )
        labels = to_labels(scene, self._taxonomy, self._settings)
        return labels._replace(known_classes=self._known, has_verbs=np.array(False))


def clipped_boxes(scene: Scene) -> Float[np.ndarray, "instances 4"]:
    """The part of each box that is inside the photo."""
    return np.minimum(np.maximum(scene.boxes, 0), (scene.width, scene.height) * 2)


def has_extent(boxes: Float[np.ndarray, "instances 4"]) -> Bool[np.ndarray, " instances"]:
    """False also where a coordinate is NaN."""
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def clean(scene: Scene) -> Scene:
    """Clips the boxes, drops those left empty or without a class, and makes ignored ones crowds."""
    boxes = clipped_boxes(scene)
    crowd = scene.crowd | scene.ignored
    usable = has_extent(boxes) & (scene.classes != NONE)
    scene = replace(scene, boxes=boxes, crowd=crowd, labelled=scene.labelled & ~crowd)
    return _select(scene, np.flatnonzero(usable))


def within_padding(scene: Scene, taxonomy: Taxonomy, settings: DataSettings) -> Scene:
    """Drops the instances and interactions that the padding cannot hold."""
    if len(scene.boxes) > settings.max_instances:
        scene = _select(scene, np.sort(_by_importance(scene, taxonomy)[: settings.max_instances]))
    if len(scene.interactions) <= settings.max_interactions:
        return scene
    # With only some of their rows, a person would be taught not to do their other verbs.
    subjects = scene.interactions[:, SUBJECT]
    cut = np.isin(np.arange(len(scene.boxes)), subjects[settings.max_interactions :])
    return replace(
        scene, labelled=scene.labelled & ~cut, interactions=scene.interactions[~cut[subjects]]
    )


def _by_importance(scene: Scene, taxonomy: Taxonomy) -> Int[np.ndarray, " instances"]:
    """Labelled people, their targets, other people, other objects, and last the crowds."""
    is_target = np.isin(np.arange(len(scene.boxes)), scene.interactions[:, TARGET:])
    is_person = np.array(taxonomy.is_subject)[scene.classes]
    return np.lexsort((~is_person, ~is_target, ~scene.labelled, scene.crowd))


def _select(scene: Scene, kept: Int[np.ndarray, " kept"]) -> Scene:
    """The scene with only these instances. A crowd takes part in no interaction."""
    # The extra last slot takes NONE to NONE.
    moved = np.full(len(scene.boxes) + 1, NONE)
    moved[kept] = np.where(scene.crowd[kept], NONE, np.arange(len(kept)))
    rows = scene.interactions.copy()
    rows[:, SUBJECT] = moved[rows[:, SUBJECT]]
    rows[:, TARGET:] = moved[rows[:, TARGET:]]
    instances = {name: getattr(scene, name)[kept] for name in INSTANCE_FIELDS}
    distinct = without_redundant(map(tuple, rows[rows[:, SUBJECT] != NONE].tolist()))
    return replace(scene, interactions=np.array(distinct, np.int32).reshape(-1, 4), **instances)


def _pad(values: np.ndarray, length: int, fill: int, dtype: type[np.generic]) -> np.ndarray:
    padded = np.full((length, *values.shape[1:]), fill, dtype)
    padded[: len(values)] = values
    return padded
