"""The scores below which `predict` leaves a prediction out, and how they are chosen."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.ranking import true_positives
from diabolo_jax.evaluation.roles import RoleBenchmark, names_no_target
from diabolo_jax.evaluation.truth import find_photos
from diabolo_jax.settings import Thresholds

MAX_PER_POSITIVE = 1.5
"""Predictions for each true one, at most. A weak model's best F1 may be a very long list."""
FEWEST_HITS, FEWEST_PHOTOS = 10, 5
"""A threshold must pass that many right predictions, in that many photos, or the default stays."""
MAX_NOISE = 0.02
"""Of F1: no more is given up for recall, however few the photos."""
TARGET_SHARE = 0.5
"""A triplet vouches for its target, and would be lost with it."""
SAME_BOX = 0.9999


def choose_thresholds(
    predictions: Predictions, detections: DetectedBoxes, scenes: Sequence[Scene], taxonomy: Taxonomy
) -> Thresholds:
    """The threshold for instances, and then those for the interactions among the ones that pass.

    As in scoring, what is said of an unlabelled person is neither right nor wrong.
    """
    photos = find_photos(detections.image_ids, scenes)
    instances = _for_instances(detections, photos, scenes, len(taxonomy.classes))
    if not taxonomy.verbs:
        return Thresholds(instances)

    def is_kept(
        boxes: Float[np.ndarray, "n 4"], on: Int[np.ndarray, " n"], least: float
    ) -> np.ndarray:
        passing = np.flatnonzero(detections.scores >= least)
        passing = passing[np.argsort(photos[passing])]
        return most_overlapped(boxes, on, detections.boxes[passing], photos[passing])[1] > SAME_BOX

    matching = RoleBenchmark(predictions, scenes, taxonomy)
    rows = matching.row_counts & is_kept(predictions.person_boxes, matching.row_photos, instances)
    triplets = np.flatnonzero(rows[predictions.triplet_rows] & (predictions.triplet_scores > 0))
    targets = predictions.target_boxes[triplets]
    detected = is_kept(targets, matching.photos(triplets), TARGET_SHARE * instances)
    triplets = triplets[names_no_target(targets) | detected]
    return Thresholds(
        instances, _for_verbs(matching, rows), _for_triplets(matching, triplets), TARGET_SHARE
    )


def roleless_verb_scores(
    agent_scores: Float[np.ndarray, "subjects verbs"], taxonomy: Taxonomy
) -> Float[np.ndarray, "subjects verbs"]:
    """0 for a verb that has roles, or that loses to another of its exclusive category."""
    scores = np.where([not verb.roles for verb in taxonomy.verbs], agent_scores, 0)
    for category in {verb.category for verb in taxonomy.verbs if verb.category.exclusive}:
        members = np.flatnonzero([verb.category == category for verb in taxonomy.verbs])
        scores[:, members] *= agent_scores[:, members].argmax(1)[:, None] == np.arange(len(members))
    return scores


def _for_instances(
    detections: DetectedBoxes, photos: Int[np.ndarray, " n"], scenes: Sequence[Scene], classes: int
) -> float:
    """A photo's boxes of one class make a group. A detection on a crowd does not count."""
    groups = np.concatenate([at * classes + scene.classes for at, scene in enumerate(scenes)])
    order = np.argsort(groups)
    boxes = np.concatenate([scene.boxes for scene in scenes])[order]
    crowds = np.concatenate([scene.crowd | scene.ignored for scene in scenes])[order]
    detected_groups = photos.astype(int) * classes + detections.classes
    nearest, overlap = most_overlapped(detections.boxes, detected_groups, boxes, groups[order])
    counts = (photos != NONE) & ~((overlap > 0) & np.isin(nearest, np.flatnonzero(crowds)))
    claims = np.where(overlap >= MATCH, nearest, NONE)
    found = detections.scores[counts], claims[counts], photos[counts]
    return _near_best_f1(*found, (~crowds).sum(), Thresholds.instances)


def _for_verbs(matching: RoleBenchmark, rows: Bool[np.ndarray, " rows"]) -> float:
    taxonomy, does = matching.taxonomy, matching.truth.people.does
    scores = roleless_verb_scores(matching.predictions.agent_scores[rows], taxonomy)
    row, verb = np.nonzero(scores > 0)
    claims = matching.row_people[rows][row].astype(int) * len(taxonomy.verbs) + verb
    claims = np.where(np.isin(claims, np.flatnonzero(does)), claims, NONE)
    positives = does[:, [not each.roles for each in taxonomy.verbs]].sum()
    photos = matching.row_photos[rows][row]
    return _near_best_f1(scores[row, verb], claims, photos, positives, Thresholds.verbs)


def _for_triplets(matching: RoleBenchmark, triplets: Int[np.ndarray, " triplets"]) -> float:
    scores, claims = matching.predictions.triplet_scores[triplets], matching.match(triplets)
    positives = len(matching.truth.positives.roles)
    photos = matching.photos(triplets)
    return _near_best_f1(scores, claims.scenario1, photos, positives, Thresholds.triplets)


def _near_best_f1(
    scores: Float[np.ndarray, " n"],
    claims: Int[np.ndarray, " n"],
    photos: Int[np.ndarray, " n"],
    positives: int,
    default: float,
) -> float:
    """The threshold that loses least, of those within two standard errors of the best F1.

    `claims` holds the positive that each prediction is right about, or NONE.
    """
    order = np.argsort(-scores)
    hits = true_positives(claims, scores)[order]
    # The rank of each photo's first hit.
    firsts = np.sort(np.flatnonzero(hits)[np.unique(photos[order][hits], return_index=True)[1]])
    # Taking `n` predictions needs a threshold between edges `n` and `n + 1`: ties leave none.
    edges, found = np.r_[1, scores[order], 0], np.r_[0, hits.cumsum()]
    taken = np.arange(len(found))
    possible = (edges[:-1] > edges[1:]) & (taken <= MAX_PER_POSITIVE * positives)
    possible &= (found >= FEWEST_HITS) & (np.searchsorted(firsts, taken) >= FEWEST_PHOTOS)
    if not possible.any():
        return default
    f1 = np.where(possible, 2 * found / (taken + positives), -1)
    # Two more hits and misses keep the error of a perfect score above 0 (Agresti and Coull).
    rate = (f1.max() * positives + 2) / (positives + 4)
    noise = min(2 * np.sqrt(rate * (1 - rate) / (positives + 4)), MAX_NOISE)
    last = np.where(f1 >= f1.max() - noise, found, -1).argmax()
    # Past the last prediction nothing is known, so the threshold stays at its score.
    return float(edges[last : min(last + 2, len(found))].mean())
