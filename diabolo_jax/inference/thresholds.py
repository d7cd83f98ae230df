"""The scores below which `predict` leaves a prediction out, and how they are chosen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.ranking import true_positives
from diabolo_jax.evaluation.roles import RoleBenchmark, names_no_target
from diabolo_jax.evaluation.scores import benchmark_of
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


class Candidates(NamedTuple):
    """Predictions of one kind, to which a threshold applies."""

    scores: Float[np.ndarray, " n"]
    hits: Bool[np.ndarray, " n"]
    photos: Int[np.ndarray, " n"]
    verbs: Int[np.ndarray, " n"]
    positives: Int[np.ndarray, " verbs"]

    def of_verb(self, verb: int) -> "Candidates":
        scores, hits, photos, verbs = (each[self.verbs == verb] for each in self[:4])
        return Candidates(scores, hits, photos, verbs, self.positives[verb : verb + 1])

    def of_labelled_verbs(self) -> "Candidates":
        """A user's labels say nothing of a verb that they never use."""
        scores, hits, photos, verbs = (each[self.positives[self.verbs] > 0] for each in self[:4])
        return Candidates(scores, hits, photos, verbs, self.positives)


def choose_thresholds(
    predictions: Predictions,
    detections: DetectedBoxes,
    scenes: Sequence[Scene],
    taxonomy: Taxonomy,
    by_verb: bool = False,
    start: Thresholds | None = None,
) -> Thresholds:
    """The threshold for instances, and then those for the interactions among the ones that pass.

    Each verb's own would fit noise, unless `by_verb` says that there are many held-out photos.
    Then nothing is given up for noise either. `start` are those of the model that gave its
    detector. They stay for instances, and wherever the photos are too few.
    """
    chosen = start or Thresholds()
    # Where bystanders have no boxes, a right box on one would count as wrong.
    if not (start or taxonomy.protocol.boxed_by_pair):
        chosen = Thresholds(_for_instances(detections, scenes, len(taxonomy.classes)))
    if not taxonomy.verbs:
        return chosen
    chosen = replace(chosen, target_share=TARGET_SHARE)
    verbs, triplets = candidates(predictions, detections, scenes, taxonomy, chosen)
    best = partial(_near_best_f1, max_noise=0 if by_verb else MAX_NOISE)
    chosen = replace(
        chosen, verbs=best(verbs, chosen.verbs), triplets=best(triplets, chosen.triplets)
    )
    if not by_verb:
        return chosen
    own = {}
    for index, common in enumerate(chosen.for_verbs(taxonomy)):
        verb = taxonomy.verbs[index]
        # A weak verb has its best F1 where most of what passes is wrong.
        own[verb.name] = max(common, best((triplets if verb.roles else verbs).of_verb(index), 0))
    return replace(chosen, by_verb=own)


def candidates(
    predictions: Predictions,
    detections: DetectedBoxes,
    scenes: Sequence[Scene],
    taxonomy: Taxonomy,
    thresholds: Thresholds,
) -> tuple[Candidates, Candidates]:
    """The verbs without roles, and the triplets, among the instances that pass.

    As in scoring, what is said of an unlabelled person is neither right nor wrong.
    """
    photos = find_photos(detections.image_ids, scenes)

    def is_kept(
        boxes: Float[np.ndarray, "n 4"], on: Int[np.ndarray, " n"], share: float
    ) -> np.ndarray:
        passing = np.flatnonzero(detections.scores >= share * thresholds.instances)
        passing = passing[np.argsort(photos[passing])]
        return most_overlapped(boxes, on, detections.boxes[passing], photos[passing])[1] > SAME_BOX

    matching = benchmark_of(taxonomy)(predictions, scenes, taxonomy)
    rows = matching.row_counts & is_kept(predictions.person_boxes, matching.row_photos, 1)
    triplets = np.flatnonzero(rows[predictions.triplet_rows] & (predictions.triplet_scores > 0))
    targets = predictions.target_boxes[triplets]
    detected = is_kept(targets, matching.photos(triplets), thresholds.target_share)
    return _verbs(matching, rows), _triplets(
        matching, triplets[names_no_target(targets) | detected]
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


def _for_instances(detections: DetectedBoxes, scenes: Sequence[Scene], classes: int) -> float:
    """A photo's boxes of one class make a group. A detection on a crowd does not count."""
    photos = find_photos(detections.image_ids, scenes)
    groups = np.concatenate([at * classes + scene.classes for at, scene in enumerate(scenes)])
    order = np.argsort(groups)
    boxes = np.concatenate([scene.boxes for scene in scenes])[order]
    crowds = np.concatenate([scene.crowd | scene.ignored for scene in scenes])[order]
    detected_groups = photos.astype(int) * classes + detections.classes
    nearest, overlap = most_overlapped(detections.boxes, detected_groups, boxes, groups[order])
    counts = (photos != NONE) & ~((overlap > 0) & np.isin(nearest, np.flatnonzero(crowds)))
    claims = np.where(overlap >= MATCH, nearest, NONE)
    scores, photos = detections.scores[counts], photos[counts]
    found = Candidates(scores, true_positives(claims[counts], scores), photos, 0 * photos, ~crowds)
    return _near_best_f1(found, Thresholds.instances)


def _verbs(matching: RoleBenchmark, rows: Bool[np.ndarray, " rows"]) -> Candidates:
    taxonomy, does = matching.taxonomy, matching.truth.people.does
    scores = roleless_verb_scores(matching.predictions.agent_scores[rows], taxonomy)
    row, verb = np.nonzero(scores > 0)
    claims = matching.row_people[rows][row].astype(int) * len(taxonomy.verbs) + verb
    hits = true_positives(
        np.where(np.isin(claims, np.flatnonzero(does)), claims, NONE), scores[row, verb]
    )
    positives = does.sum(0) * [not each.roles for each in taxonomy.verbs]
    return Candidates(scores[row, verb], hits, matching.row_photos[rows][row], verb, positives)


def _triplets(matching: RoleBenchmark, triplets: Int[np.ndarray, " triplets"]) -> Candidates:
    taxonomy, scores = matching.taxonomy, matching.predictions.triplet_scores[triplets]
    hits = true_positives(matching.match(triplets).scenario1, scores)
    verbs = taxonomy.role_verbs[matching.predictions.triplet_roles[triplets]]
    positives = np.bincount(
        taxonomy.role_verbs[matching.truth.positives.roles], minlength=len(taxonomy.verbs)
    )
    return Candidates(scores, hits, matching.photos(triplets), verbs, positives)


def _near_best_f1(candidates: Candidates, default: float, max_noise: float = MAX_NOISE) -> float:
    """The threshold that loses least, of those within two standard errors of the best F1."""
    scores, hits, photos, *_ = candidates
    order, positives = np.argsort(-scores), candidates.positives.sum()
    hits = hits[order]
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
    noise = min(2 * np.sqrt(rate * (1 - rate) / (positives + 4)), max_noise)
    last = np.where(f1 >= f1.max() - noise, found, -1).argmax()
    # Past the last prediction nothing is known, so the threshold stays at its score.
    return float(edges[last : min(last + 2, len(found))].mean())
