"""A model, run over a split's records and scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import BoxArrays
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.records import Records
from data_pipelines.scene import NONE
from data_pipelines.training_labels import one_box_each
from data_pipelines.training_photos import SEEN
from diabolo_jax.checkpoints.history import read_history
from diabolo_jax.checkpoints.pretrained import unfindable
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.checkpoints.recall import UNKNOWN, is_in_doubt
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.report import Boxes, write_report
from diabolo_jax.evaluation.scores import Scores, score
from diabolo_jax.evaluation.table import print_scores
from diabolo_jax.files import write_json
from diabolo_jax.inference.phrases.reading import Query
from diabolo_jax.inference.phrases.selection import Phrases
from diabolo_jax.inference.predictor import LetterboxedImage, Predictor
from diabolo_jax.inference.reliability import Reliability
from diabolo_jax.inference.split import PhotoPredictions, assemble, given_boxes, trim, true_boxes
from diabolo_jax.inference.thresholds import Candidates, candidates
from diabolo_jax.inference.unboxed import of_boxed
from diabolo_jax.settings import Settings, Thresholds

USUAL_SLOTS = 100
"""For given boxes. Only a batch with a more crowded photo is padded further."""


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    predictions: Predictions
    detections: DetectedBoxes
    boxes: Boxes
    facts: dict[str, Any]
    """What a reader of the scores must know in order to trust them."""
    evaluator: "Evaluator"

    @cached_property
    def reliability(self) -> dict[str, Reliability]:
        taxonomy, thresholds = self.scores.taxonomy, self.evaluator.thresholds
        if not taxonomy.verbs:
            return {}
        thresholds = thresholds if self.boxes == "own" else thresholds.for_given_boxes()
        kinds: Sequence[Candidates] = candidates(
            self.predictions, self.detections, self.evaluator.scenes, taxonomy, thresholds
        )
        if self.evaluator.records.dataset.is_label_file:
            kinds = [each.of_labelled_verbs() for each in kinds]
        return {
            name: Reliability.of(each, np.array(thresholds.for_verbs(taxonomy)))
            for name, each in zip(("verbs", "triplets"), kinds, strict=True)
            if each.positives.any()
        }

    @property
    def lines(self) -> dict[str, str]:
        at_thresholds = {
            f"{kind} at the thresholds": each for kind, each in self.reliability.items()
        }
        return {name.capitalize(): str(fact) for name, fact in (at_thresholds | self.facts).items()}

    def print(self, report: Path) -> None:
        print_scores(self.scores)
        for name, fact in self.lines.items():
            print(f"{name}: {fact}")
        print(f"Report: {report}")

    def write_json(self, path: Path) -> None:
        at_thresholds = {kind: vars(each) for kind, each in self.reliability.items()}
        write_json(path, self.scores.to_json() | {"at_thresholds": at_thresholds} | self.facts)

    def write_report(self, path: Path, workdir: Path) -> None:
        from data_pipelines import pipeline

        records = self.evaluator.records
        write_report(
            path,
            title=workdir.resolve().name,
            facts=self.lines,
            scores=self.scores,
            detections=self.detections,
            photos=partial(pipeline.encoded_photos, records),
            metrics=read_history(workdir),
            detector=self.evaluator.settings.model.detector,
            boxes=self.boxes,
        )


class Evaluator:
    """Compiles once, however many sets of weights it then scores."""

    def __init__(self, checkpoint: Checkpoint, settings: Settings, records: Records) -> None:
        self.metadata, self.step = checkpoint.metadata, checkpoint.step
        self.records, self.scenes = records, records.scenes()
        self.predictor = Predictor(checkpoint, _phrases(checkpoint, records))
        self.set_settings(settings)

    @property
    def thresholds(self) -> Thresholds:
        return (self.predictor.phrases or self.metadata).thresholds

    def set_settings(self, settings: Settings) -> None:
        self.settings, overridden = settings, replace(self.metadata, settings=settings)
        checkpoint = self.predictor.checkpoint._replace(metadata=overridden)
        self.predictor = Predictor(checkpoint, self.predictor.phrases)

    def set_weights(self, weights: dict[str, np.ndarray], step: int) -> None:
        self.predictor.set_weights(weights)
        self.step = step

    def evaluate(self, boxes: BoxSource | None = None) -> Evaluation:
        """`boxes` is `true`, a file of boxes, or None for the model's own."""
        given: list[BoxArrays] | None = None
        if _kind(boxes) == "true":
            given = [true_boxes(one_box_each(each, self.records.taxonomy)) for each in self.scenes]
        elif boxes is not None:
            given = given_boxes(boxes, self.scenes, self.records.whole, self.settings)
        return self.score(self.predict(self.records, range(self.records.count), given), boxes)

    def predict(
        self, records: Records, photos: range, given: list[BoxArrays] | None = None
    ) -> list[PhotoPredictions]:
        """For some photos, of the split or of other records."""
        from data_pipelines import pipeline  # It imports TensorFlow, which training puts off.

        side, batch_size = self.settings.data.image_size, self.predictor.batch_size
        scenes = self.scenes if records is self.records else records.scenes()

        def images() -> Iterator[LetterboxedImage]:
            for batch in pipeline.evaluation_batches(records, side, batch_size, photos):
                for pixels, extent, index in zip(*batch, strict=True):
                    if index != NONE:
                        size = np.array([scenes[index].width, scenes[index].height], np.float32)
                        scale, boxes = extent / size, given[index] if given else None
                        finish = partial(trim, taxonomy=records.taxonomy, scale=scale)
                        yield LetterboxedImage(pixels, extent, scale, boxes, finish)

        slots = min(max([1, *(len(each.boxes) for each in given or ())]), USUAL_SLOTS)
        predictions = self.predictor.stream(images(), slots)
        return list(tqdm(predictions, "Evaluating", len(photos), False, unit="photo", disable=None))

    def score(
        self, by_photo: Sequence[PhotoPredictions], boxes: BoxSource | None = None
    ) -> Evaluation:
        """`by_photo` has every photo of the split, in order."""
        if not (exhaustive := self.settings.data.exhaustive):
            by_photo = list(map(of_boxed, by_photo, self.scenes))
        kind, (predictions, detections) = _kind(boxes), assemble(by_photo, self.scenes)
        if learned := self.metadata.learned:
            predictions = replace(predictions, learned=learned.pairs)
        scored = detections if exhaustive and kind != "true" else None
        scores = score(predictions, self.scenes, self.records.taxonomy, scored)
        facts = self._facts() | {"boxes": boxes.path if boxes and kind == "given" else kind}
        unfound = unfindable(self.settings.model, self.metadata.taxonomy)
        if unfound and kind == "own" and self.records.dataset.is_label_file:
            facts["undetectable"] = f"DETR cannot find {', '.join(unfound)}. Add --boxes"
        return Evaluation(scores, predictions, detections, kind, facts, self)

    def _facts(self) -> dict[str, Any]:
        manifest, photos = self.records.manifest, self.records.whole.count
        facts = {"split": manifest.name, "step": self.step, "init": self.metadata.origin}
        if manifest.faults:
            facts["faults"] = "; ".join(f"{len(v)} {why}" for why, v in manifest.faults.items())
        if seen := photos - self.records.count:
            facts["excluded"] = f"{seen:,} of the {photos:,} photos: {SEEN}"
        if self.predictor.phrases:
            facts["phrases"] = "the model has other verbs, so each pair was asked for in words"
        if not self.settings.data.exhaustive:
            facts["bystanders"] = "what is said of a person without a box does not count"
        if is_in_doubt(self.metadata, self.settings.data):
            facts["unknown"] = UNKNOWN
        return facts


def _phrases(checkpoint: Checkpoint, records: Records) -> Phrases | None:
    """Where the model has other verbs than the labels, a phrase for each pair that those allow."""
    ours, theirs = checkpoint.metadata.taxonomy, records.taxonomy
    if (ours.classes, ours.verbs) == (theirs.classes, theirs.verbs):
        return None
    if not (checkpoint.metadata.lexicon and theirs.pairs and ours.classes == theirs.classes):
        raise UserError(
            f"The model's classes and verbs ({ours.name}) are not those of the labels "
            f"({theirs.name}). Use the data.dataset and data.scenario of its training."
        )
    return Phrases.of(checkpoint, theirs, {" ".join(pair): Query(*pair) for pair in theirs.pairs})


def _kind(boxes: BoxSource | None) -> Boxes:
    return "own" if boxes is None else "true" if boxes.path.lower() == "true" else "given"
