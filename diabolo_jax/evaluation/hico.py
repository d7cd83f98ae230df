"""HICO-DET's benchmark, by the rules of its official MATLAB code."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int

from data_pipelines.datasets.hico.taxonomy import HICO, PAIRS, RARE
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Pair
from diabolo_jax.evaluation import hico_results
from diabolo_jax.evaluation.benchmark import ClassScore, Metric, ResultFiles
from diabolo_jax.evaluation.overlap import MATCH, iou, most_overlapped
from diabolo_jax.evaluation.ranking import Ranking, eleven_point_area
from diabolo_jax.evaluation.roles import RoleBenchmark, TripletMatches

Indices = Int[np.ndarray, " n"]

NO_TAGS = "Known Object needs the official anno.mat beside the test labels."


def _key(title: str) -> str:
    return title.lower().replace("-", "_")


class PairScore(ClassScore):
    """Its `role` is the target's class."""

    @property
    def name(self) -> str:
        return f"{self.verb.name} {self.role.replace(' ', '_')}"


class HicoBenchmark(RoleBenchmark):
    """A triplet matches the true pair of its class that it overlaps most, person and target."""

    headline, mean_title = "full", "Full"
    clips_boxes, checks_target_class = False, True
    columns: ClassVar = {
        prefix + title: f"{key}{_key(title)}.mean"
        for prefix, key in (("", ""), ("KO ", "known_object."))
        for title in ("Full", "Rare", "Non-Rare", "Unseen", "Seen")
    }
    files = ResultFiles(hico_results.read, hico_results.write, hico_results.check_output)

    @cached_property
    def row_counts(self) -> Bool[np.ndarray, " rows"]:
        return self.row_photos != NONE

    def metrics(self) -> dict[str, Metric]:
        metrics = {"full": self._metric("Default mAP", self._by_class)}
        if all(isinstance(scene.tags, np.ndarray) for scene in self.scenes):
            known = np.zeros((len(self.scenes), len(HICO.classes)), bool)
            for photo, scene in zip(known, self.scenes, strict=True):
                photo[np.asarray(scene.tags)] = True
            kept = (
                triplets[known[self.photos(triplets), HICO.class_indices[name]]]
                for triplets, (_, name) in zip(self._by_class, PAIRS, strict=True)
            )
            metrics["known_object"] = self._metric("Known Object mAP", kept)
        return metrics

    def to_json(self, metrics: Mapping[str, Metric]) -> dict[str, Any]:
        """Rare and the other means stand beside Full."""

        def beside(metric: Metric) -> dict[str, Any]:
            full = metric.to_json()
            return {"full": full} | {key: full.pop(key) for (key,) in metric.subsets}

        others = {name: beside(metric) for name, metric in metrics.items() if name != "full"}
        unlabelled: dict[str, object] = {
            "photos": int(self._unlabelled.sum()),
            "predictions": self._stray_count,
        }
        unlabelled |= {key: {"mean": each.mean} for key, each in self._if_left_out.items()}
        facts = {"scenario": self.taxonomy.name.partition("-")[2] or "original"}
        return facts | beside(metrics["full"]) | others | {"without_unlabelled": unlabelled}

    def notes(self, metrics: Mapping[str, Metric]) -> list[str]:
        photos, count = self._unlabelled.sum(), self._stray_count
        means = [x for x in self._if_left_out.values() if x.mean is not None]
        if not photos:
            rule = "No photo without labels is scored. The official rules include HICO-DET's 112."
        elif not count:
            rule = (
                f"The official rules apply, but no prediction is on the {photos:,} photos without "
                "labels, so these are also the scores with those photos left out."
            )
        else:
            rule = (
                f"By the official rules, the {count:,} predictions on the {photos:,} photos "
                "without labels are wrong. With those photos left out, as in most Python "
                f"evaluators: {', '.join(f'{x.title} {x.mean:.2f}' for x in means)}."
            )
        return [rule, *[NO_TAGS] * ("known_object" not in metrics), *self._learning_notes()]

    def class_positives(self, index: int) -> Indices:
        return np.flatnonzero(self._true_classes == index)

    def has_subject(self, positives: Indices, index: int | None = None) -> Bool[np.ndarray, " n"]:
        return self._has_subject[index is not None][positives]

    def match(self, triplets: Indices) -> TripletMatches:
        nearest, overlap = self._most_overlapped(triplets, _pair_iou)
        matches = np.where(overlap >= MATCH, nearest, NONE)
        by_person, overlap = self._most_overlapped(triplets, iou)
        nearest = np.where(matches != NONE, matches, np.where(overlap >= MATCH, by_person, NONE))
        return TripletMatches(nearest, matches, matches)

    def _most_overlapped(self, triplets: Indices, measure: Any) -> tuple[Indices, np.ndarray]:
        """Of equals, the true pair that the labels list first."""
        found, (order, true_groups, true_boxes) = self.predictions, self._true_pairs
        boxes = np.c_[
            found.person_boxes[found.triplet_rows[triplets]], found.target_boxes[triplets]
        ]
        groups = _groups(self.photos(triplets), self._classes[triplets])
        nearest, overlap = most_overlapped(boxes, groups, true_boxes, true_groups, measure, float)
        return np.append(order, NONE)[nearest], overlap

    @cached_property
    def _classes(self) -> Indices:
        """Each triplet's, or NONE if it does not count."""
        assert self.predictions.target_classes is not None
        return hico_results.CLASSES[self.counted_roles, self.predictions.target_classes]

    @cached_property
    def _true_classes(self) -> Indices:
        return hico_results.CLASSES[self.truth.positives.roles, self.truth.positives.target_classes]

    @cached_property
    def _true_pairs(self) -> tuple[Indices, Indices, Float[np.ndarray, "positives 8"]]:
        """The positives, their groups and their boxes, sorted by group."""
        true = self.truth.positives
        groups = _groups(true.photos, self._true_classes)
        order = np.argsort(groups, kind="stable")
        boxes = np.c_[self.truth.people.boxes[true.people], true.target_boxes]
        return order, groups[order], boxes[order]

    @cached_property
    def _by_class(self) -> list[Indices]:
        order = np.argsort(self._classes, kind="stable")
        return np.split(order, np.searchsorted(self._classes[order], np.arange(len(PAIRS))))[1:]

    @cached_property
    def _matches(self) -> Indices:
        nearest, overlap = self._most_overlapped(np.arange(len(self._classes)), _pair_iou)
        return np.where(overlap >= MATCH, nearest, NONE)

    @cached_property
    def _has_subject(self) -> list[Bool[np.ndarray, " positives"]]:
        """In any prediction, and in one of the positive's class."""
        found, true = self.predictions, self.truth.positives
        rows, people = found.triplet_rows, self.truth.people.boxes[true.people]

        def is_among(boxes: np.ndarray, groups: Indices, true_groups: Indices) -> np.ndarray:
            order = np.argsort(groups)
            return most_overlapped(people, true_groups, boxes[order], groups[order])[1] >= MATCH

        groups = _groups(self.row_photos[rows], self._classes)
        return [
            is_among(found.person_boxes, self.row_photos, true.photos),
            is_among(found.person_boxes[rows], groups, _groups(true.photos, self._true_classes)),
        ]

    def _metric(self, title: str, by_class: Iterable[Indices]) -> Metric:
        classes = {}
        for index, ((verb, name), triplets) in enumerate(zip(PAIRS, by_class, strict=True)):
            found = self.predictions.triplet_scores[triplets], self.photos(triplets)
            true = self._matches[triplets], self.truth.positives.photos[self.class_positives(index)]
            ranking = Ranking.of(triplets, *found, *true, eleven_point_area)
            doing = HICO.verbs[HICO.verb_indices[verb]]
            classes[verb, name] = PairScore(doing, name, ranking, self.resamples)
        parts: dict[str, Any] = {"Rare": RARE, "Non-Rare": classes.keys() - RARE}
        if (unseen := {*(self.taxonomy.unseen or ())}) and not self._learned(unseen):
            parts |= {"Unseen": unseen, "Seen": classes.keys() - unseen}
        subsets: dict[tuple[str, ...], Metric] = {
            (_key(name),): Metric(name, [classes[x] for x in PAIRS if x in part])
            for name, part in parts.items()
        }
        return Metric(title, [*classes.values()], subsets)

    @cached_property
    def _unlabelled(self) -> Bool[np.ndarray, " photos"]:
        return np.array([not len(scene.interactions) for scene in self.scenes])

    @cached_property
    def _stray_count(self) -> int:
        return sum(int(self._unlabelled[self.photos(each)].sum()) for each in self._by_class)

    @cached_property
    def _if_left_out(self) -> dict[str, Metric]:
        """The means without the photos that have no labels."""
        kept = (each[~self._unlabelled[self.photos(each)]] for each in self._by_class)
        full = self._metric("Full", kept)
        return {"full": full} | {key: each for (key,), each in full.subsets.items()}

    def _learned(self, pairs: Iterable[Pair]) -> int:
        return len({*pairs}.intersection(self.predictions.learned or ()))

    def _learning_notes(self) -> list[str]:
        unseen: Sequence[Pair] = self.taxonomy.unseen or ()
        learned = "Not zero-shot: the model has learned from HICO-DET's labels"
        if count := self._learned(unseen):
            return [f"{learned} of {count} of the {len(unseen)} classes that this split holds out."]
        if not unseen and self._learned(PAIRS):
            return [f"{learned}."]
        if unseen and self.predictions.learned is None:
            return ["Unseen holds only if training left those classes out, which no file tells."]
        return []


def _groups(photos: Indices, classes: Indices) -> Indices:
    """NONE where the class is."""
    return np.where(classes == NONE, NONE, photos.astype(int) * len(PAIRS) + classes)


def _pair_iou(a: Float[np.ndarray, "n 8"], b: Float[np.ndarray, "n 8"]) -> Float[np.ndarray, " n"]:
    return np.minimum(iou(a[:, :4], b[:, :4]), iou(a[:, 4:], b[:, 4:]))
