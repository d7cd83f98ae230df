"""Which true person and which true triplet each prediction is about."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE, Scene
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped
from diabolo_jax.evaluation.predictions import Predictions
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.truth import Truth, find_photos


class TripletMatches(NamedTuple):
    """How predicted triplets stand to the positives. NONE where there is no such positive."""

    nearest: Int[np.ndarray, " triplets"]
    """The positive with the same person and role whose target is overlapped most."""
    scenario1: Int[np.ndarray, " triplets"]
    """The positive that the triplet is right about."""
    scenario2: Int[np.ndarray, " triplets"]
    """The same, where any target will do for a positive that has none."""


class RoleBenchmark:
    """Predictions set against the truth. It works a class at a time, which bounds its memory."""

    def __init__(self, predictions: Predictions, scenes: Sequence[Scene], taxonomy: Taxonomy):
        self.predictions, self.scenes, self.taxonomy = predictions, scenes, taxonomy
        self.truth = Truth.of(scenes, taxonomy)
        self.row_photos = find_photos(predictions.image_ids, scenes)
        people = self.truth.people
        nearest, overlap = most_overlapped(
            predictions.person_boxes, self.row_photos, people.boxes, people.photos
        )
        self.row_people = np.where(overlap >= MATCH, nearest, NONE)
        on_unlabelled = np.isin(nearest, np.flatnonzero(~people.labelled))
        self.row_counts = (self.row_photos != NONE) & ~on_unlabelled
        """False for a row on an unlabelled person, or on a photo outside the split."""
        counts = self.row_counts[predictions.triplet_rows] & ~np.isnan(predictions.triplet_scores)
        self.counted_roles = np.where(counts, predictions.triplet_roles.astype(np.int16), NONE)
        """Each triplet's role, or NONE if the triplet does not count."""

    def agent_ranking(self, verb: int) -> Ranking:
        scores = self.predictions.agent_scores[:, verb].astype(np.float32)
        rows = np.flatnonzero(self.row_counts & ~np.isnan(scores))
        doers = np.flatnonzero(self.truth.people.does[:, verb])
        claims = np.where(np.isin(self.row_people[rows], doers), self.row_people[rows], NONE)
        positive_photos = self.truth.people.photos[doers]
        return Ranking.of(rows, scores[rows], self.row_photos[rows], claims, positive_photos)

    def role_triplets(self, role: int) -> Int[np.ndarray, " triplets"]:
        """The predicted triplets of one role that count."""
        return np.flatnonzero(self.counted_roles == role)

    def role_ranking(
        self,
        triplets: Int[np.ndarray, " triplets"],
        claims: Int[np.ndarray, " triplets"],
        positives: Bool[np.ndarray, " positives"],
    ) -> Ranking:
        scores = self.predictions.triplet_scores[triplets].astype(np.float32)
        positive_photos = self.truth.positives.photos[positives]
        return Ranking.of(triplets, scores, self.photos(triplets), claims, positive_photos)

    def photos(self, triplets: Int[np.ndarray, " triplets"]) -> Int[np.ndarray, " triplets"]:
        return self.row_photos[self.predictions.triplet_rows[triplets]]

    def people(self, triplets: Int[np.ndarray, " triplets"]) -> Int[np.ndarray, " triplets"]:
        """The true person that each triplet's subject matches, or NONE."""
        return self.row_people[self.predictions.triplet_rows[triplets]]

    def match(self, triplets: Int[np.ndarray, " triplets"]) -> TripletMatches:
        people, roles = self.people(triplets), self.predictions.triplet_roles[triplets]
        # Most guesses are wrong about the person or the verb, and their targets need no look.
        live = np.flatnonzero(people != NONE)
        live = live[self.truth.people.does[people[live], self.taxonomy.role_verbs[roles[live]]]]
        matched = np.full((len(TripletMatches._fields), len(triplets)), NONE)
        boxes = self.predictions.target_boxes[triplets[live]]
        matched[:, live] = self._match_targets(boxes, people[live], roles[live])
        return TripletMatches(*matched)

    def _match_targets(
        self,
        boxes: Float[np.ndarray, "n 4"],
        people: Int[np.ndarray, " n"],
        roles: Int[np.ndarray, " n"],
    ) -> TripletMatches:
        true, stride = self.truth.positives, len(self.taxonomy.roles)
        nearest, overlap = most_overlapped(
            boxes, people * stride + roles, true.target_boxes, true.people * stride + true.roles
        )
        matches, bare = overlap >= MATCH, true.target_classes[nearest] == NONE
        scenario1 = np.where(matches | (bare & names_no_target(boxes)), nearest, NONE)
        return TripletMatches(nearest, scenario1, np.where(matches | bare, nearest, NONE))


def names_no_target(boxes: Float[np.ndarray, "n 4"]) -> Bool[np.ndarray, " n"]:
    return np.isnan(boxes).all(axis=1) | (boxes == 0).all(axis=1)
