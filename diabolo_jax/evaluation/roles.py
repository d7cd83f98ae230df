"""V-COCO's and H2O's benchmark: agent AP, and role AP in two scenarios."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Taxonomy
from diabolo_jax.evaluation.benchmark import Benchmark, ClassScore, Metric, ResultFiles
from diabolo_jax.evaluation.overlap import MATCH, most_overlapped
from diabolo_jax.evaluation.ranking import Ranking
from diabolo_jax.evaluation.rows import check_output, read_results, write_results


class TripletMatches(NamedTuple):
    """How predicted triplets stand to the positives. NONE where there is no such positive."""

    nearest: Int[np.ndarray, " triplets"]
    """The positive with the same person and role whose target is overlapped most."""
    scenario1: Int[np.ndarray, " triplets"]
    """The positive that the triplet matches."""
    scenario2: Int[np.ndarray, " triplets"]
    """The same, where any target will do for a positive that has none."""


class RoleBenchmark(Benchmark):
    """A row matches a true person, and then each of its triplets one of that person's."""

    headline = "role1"
    """The metric that ranks checkpoints, and whose losses the report explains."""
    checks_target_class = False
    columns: ClassVar = {
        "Agent AP": "agent.mean",
        "Role AP 1": "role1.mean",
        "Role AP 2": "role2.mean",
        "Role AP 1 w/o point": "role1.mean_without.mean",
        "Role AP 2 w/o point": "role2.mean_without.mean",
    }
    """What a paper's table shows, and where the JSON has it."""
    files = ResultFiles(read_results, write_results, check_output)

    @cached_property
    def _nearest_people(self) -> tuple[Int[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
        boxes, people = self.predictions.person_boxes, self.truth.people
        return most_overlapped(boxes, self.row_photos, people.boxes, people.photos)

    @cached_property
    def row_people(self) -> Int[np.ndarray, " rows"]:
        nearest, overlap = self._nearest_people
        return np.where(overlap >= MATCH, nearest, NONE)

    @cached_property
    def row_counts(self) -> Bool[np.ndarray, " rows"]:
        """False for a row on an unlabelled person, or on a photo outside the split."""
        unlabelled = np.flatnonzero(~self.truth.people.labelled)
        return (self.row_photos != NONE) & ~np.isin(self._nearest_people[0], unlabelled)

    @cached_property
    def counted_roles(self) -> Int[np.ndarray, " triplets"]:
        """Each triplet's role, or NONE if the triplet does not count."""
        found = self.predictions
        counts = self.row_counts[found.triplet_rows] & ~np.isnan(found.triplet_scores)
        return np.where(counts, found.triplet_roles.astype(np.int16), NONE)

    def metrics(self) -> dict[str, Metric]:
        """It works a class at a time, which bounds its memory."""
        agent = [self._verb_score(verb) for verb in range(len(self.taxonomy.verbs))]
        role1, role2 = [], []
        by_target: dict[str, list[ClassScore]] = {"person": [], "object": []}
        for role in range(len(self.taxonomy.roles)):
            triplets, positives = self.role_triplets(role), self.truth.positives.roles == role
            matches = self.match(triplets)
            role1.append(self._role_score(role, triplets, matches.scenario1, positives))
            role2.append(self._role_score(role, triplets, matches.scenario2, positives))
            for kind, each in self._by_target(role, role1[-1].ranking):
                by_target[kind].append(each)
        # The "person" kind is whichever classes can be a subject.
        titles = {"person": f"{subject_noun(self.taxonomy)} targets", "object": "other targets"}
        kinds = {("by_target", kind): Metric(titles[kind], by_target[kind]) for kind in by_target}
        role1_subsets = self._subsets(role1) | (kinds if all(by_target.values()) else {})
        return {
            "agent": Metric("Agent AP", agent, self._subsets(agent)),
            "role1": Metric("Role AP, scenario 1", role1, role1_subsets),
            "role2": Metric("Role AP, scenario 2", role2, self._subsets(role2)),
        }

    def role_triplets(self, role: int) -> Int[np.ndarray, " triplets"]:
        """The predicted triplets of one role that count."""
        return np.flatnonzero(self.counted_roles == role)

    def class_positives(self, index: int) -> Int[np.ndarray, " positives"]:
        """Those of one class of the headline metric."""
        return np.flatnonzero(self.truth.positives.roles == index)

    def has_subject(
        self, positives: Int[np.ndarray, " positives"], index: int | None = None
    ) -> Bool[np.ndarray, " positives"]:
        """Whether a prediction, of any class or of theirs, matches each one's subject."""
        found = self.row_people if index is None else self.people(self.role_triplets(index))
        return np.isin(self.truth.positives.people[positives], found)

    def people(self, triplets: Int[np.ndarray, " triplets"]) -> Int[np.ndarray, " triplets"]:
        """The true person that each triplet's subject matches, or NONE."""
        return self.row_people[self.predictions.triplet_rows[triplets]]

    def match(self, triplets: Int[np.ndarray, " triplets"]) -> TripletMatches:
        people, roles = self.people(triplets), self.predictions.triplet_roles[triplets]
        # Most are wrong about the person or the verb, and their targets need no look.
        live = np.flatnonzero(people != NONE)
        live = live[self.truth.people.does[people[live], self.taxonomy.role_verbs[roles[live]]]]
        boxes = self.predictions.target_boxes[triplets[live]]
        true, stride = self.truth.positives, len(self.taxonomy.roles)
        groups, true_groups = people[live] * stride + roles[live], true.people * stride + true.roles
        nearest, overlap = most_overlapped(boxes, groups, true.target_boxes, true_groups)
        close, bare = overlap >= MATCH, true.target_classes[nearest] == NONE
        scenario1 = np.where(close | (bare & names_no_target(boxes)), nearest, NONE)
        matches = np.full((len(TripletMatches._fields), len(triplets)), NONE)
        matches[:, live] = nearest, scenario1, np.where(close | bare, nearest, NONE)
        return TripletMatches(*matches)

    def _verb_score(self, verb: int) -> ClassScore:
        scores = self.predictions.agent_scores[:, verb].astype(np.float32)
        rows = np.flatnonzero(self.row_counts & ~np.isnan(scores))
        agents = np.flatnonzero(self.truth.people.does[:, verb])
        matches = np.where(np.isin(self.row_people[rows], agents), self.row_people[rows], NONE)
        positive_photos = self.truth.people.photos[agents]
        ranking = Ranking.of(rows, scores[rows], self.row_photos[rows], matches, positive_photos)
        zero_if_absent = self.taxonomy.protocol.count_absent_classes
        return ClassScore(self.taxonomy.verbs[verb], "", ranking, self.resamples, zero_if_absent)

    def _role_score(
        self,
        index: int,
        triplets: Int[np.ndarray, " triplets"],
        matches: Int[np.ndarray, " triplets"],
        positives: Bool[np.ndarray, " positives"],
    ) -> ClassScore:
        scores = self.predictions.triplet_scores[triplets].astype(np.float32)
        positive_photos = self.truth.positives.photos[positives]
        ranking = Ranking.of(triplets, scores, self.photos(triplets), matches, positive_photos)
        role = self.taxonomy.roles[index]
        verb = self.taxonomy.verbs[role.verb]
        zero_if_absent = self.taxonomy.protocol.count_absent_classes
        return ClassScore(verb, verb.roles[role.slot], ranking, self.resamples, zero_if_absent)

    def _by_target(self, role: int, ranking: Ranking) -> Iterator[tuple[str, ClassScore]]:
        """A role's scenario 1 score for each kind of target that it has in the truth."""
        people, positives = self.truth.people, self.truth.positives
        aimed = (positives.roles == role) & (positives.target_classes != NONE)
        is_person = np.array(self.taxonomy.is_subject)[positives.target_classes]

        triplets = np.sort(ranking.indices)  # Look-ups in order are several times quicker.
        triplets = triplets[~names_no_target(self.predictions.target_boxes.take(triplets, 0))]
        matches, allowed = self.match(triplets).scenario1, self.taxonomy.roles[role].targets
        at_person = np.full(len(triplets), allowed == "person")
        if allowed == "either":  # Rows give a target no class, so the true boxes tell.
            boxes, photos = self.predictions.target_boxes.take(triplets, 0), self.photos(triplets)
            at_person = most_overlapped(boxes, photos, people.boxes, people.photos)[1] >= MATCH
        at_person[matches != NONE] = is_person[matches[matches != NONE]]

        kinds = {"person": (is_person, at_person), "object": (~is_person, ~at_person)}
        for kind, (true, predicted) in kinds.items():
            if (aimed & true).any():
                each = self._role_score(role, triplets[predicted], matches[predicted], aimed & true)
                yield kind, replace(each, zero_if_absent=False)

    def _subsets(self, classes: Sequence[ClassScore]) -> dict[tuple[str, ...], Metric]:
        subsets: dict[tuple[str, ...], Metric] = {}
        if verbs := [*self.taxonomy.protocol.often_left_out]:
            title = f"mean without {', '.join(verbs)}"
            kept = [each for each in classes if each.verb.name not in verbs]
            subsets["mean_without",] = Metric(title, kept, facts={"verbs": verbs})
        categories = dict.fromkeys(verb.category.name for verb in self.taxonomy.verbs)
        for name in categories if len(categories) > 1 else ():
            kept = [each for each in classes if each.verb.category.name == name]
            subsets["by_category", name] = Metric(f"{name} verbs", kept)
        return subsets


def subject_noun(taxonomy: Taxonomy) -> str:
    return " or ".join(taxonomy.subjects) if len(taxonomy.subjects) < 3 else "subject"


def names_no_target(boxes: Float[np.ndarray, "n 4"]) -> Bool[np.ndarray, " n"]:
    return np.isnan(boxes).all(axis=1) | (boxes == 0).all(axis=1)
