"""A model, run over a split's records and scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jax.sharding import Mesh
from tqdm import tqdm

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.reader import BoxArrays
from data_pipelines.formats.boxes.source import BoxSource
from data_pipelines.records import Records
from data_pipelines.training_photos import SEEN
from diabolo_jax.checkpoints.history import read_history
from diabolo_jax.checkpoints.model import LoadedModel
from diabolo_jax.checkpoints.recall import UNKNOWN, is_in_doubt
from diabolo_jax.devices import suitable_batch
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.report import write_report
from diabolo_jax.evaluation.report.paper import Boxes
from diabolo_jax.evaluation.scores import Scores, score
from diabolo_jax.evaluation.table import print_scores
from diabolo_jax.files import write_json
from diabolo_jax.inference.predictor import Predictor
from diabolo_jax.inference.split import (
    PhotoPredictions,
    assemble,
    find_in_split,
    given_boxes,
    trim,
    true_boxes,
)
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.settings import Settings


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    predictions: Predictions
    detections: DetectedBoxes
    boxes: Boxes
    facts: dict[str, Any]
    """What a reader of the scores must know in order to trust them."""
    evaluator: "Evaluator"

    def print(self, report: Path) -> None:
        print_scores(self.scores)
        for name, fact in self.facts.items():
            print(f"{name.capitalize()}: {fact}")
        print(f"Report: {report}")

    def write_json(self, path: Path) -> None:
        write_json(path, self.scores.to_json() | self.facts)

    def write_report(self, path: Path, workdir: Path) -> None:
        from data_pipelines import pipeline

        records = self.evaluator.records
        write_report(
            path,
            title=workdir.resolve().name,
            facts={name.capitalize(): str(fact) for name, fact in self.facts.items()},
            scores=self.scores,
            detections=self.detections,
            photos=partial(pipeline.encoded_photos, records),
            metrics=read_history(workdir),
            detector=self.evaluator.settings.model.detector,
            boxes=self.boxes,
        )


class Evaluator:
    """Compiles once, however many sets of weights it then scores."""

    def __init__(self, model: Diabolo, settings: Settings, records: Records, mesh: Mesh) -> None:
        ours, theirs = model.taxonomy, records.taxonomy
        if (ours.classes, ours.verbs) != (theirs.classes, theirs.verbs):
            raise UserError(
                f"The model's classes and verbs ({ours.name}) are not those of the labels "
                f"({theirs.name}). Use the data.dataset and data.scenario of its training."
            )
        self.settings, self.records, self.scenes = settings, records, records.scenes()
        self.batch_size = suitable_batch(mesh)
        self._mesh = mesh
        self._predictor: Predictor | None = None

    def evaluate(self, saved: LoadedModel, boxes: BoxSource | None = None) -> Evaluation:
        """`boxes` is `true`, a COCO results file, or None for the model's own."""
        given: list[BoxArrays] | None = None
        if _kind(boxes) == "true":
            given = [true_boxes(scene) for scene in self.scenes]
        elif boxes is not None:
            given = given_boxes(boxes, self.scenes, self.records.whole, self.settings)
        findings = self.find(saved, self.records, range(self.records.count), given)
        return self.score(saved, findings, boxes)

    def find(
        self,
        saved: LoadedModel,
        records: Records,
        photos: range,
        given: list[BoxArrays] | None = None,
    ) -> list[PhotoPredictions]:
        """What the model sees in some photos, of the split or of other records."""
        from data_pipelines import pipeline  # It imports TensorFlow, which training puts off.

        side = self.settings.data.image_size
        batches = pipeline.evaluation_batches(records, side, self.batch_size, photos)
        scenes = self.scenes if records is self.records else records.scenes()
        found = find_in_split(self.predictor(saved.model), batches, scenes, given)
        progress = tqdm(found, "Evaluating", len(photos), False, unit="photo", disable=None)
        return [trim(each, records.taxonomy) for each in progress]

    def score(
        self,
        saved: LoadedModel,
        findings: Sequence[PhotoPredictions],
        boxes: BoxSource | None = None,
    ) -> Evaluation:
        """`findings` are those of every photo of the split, in order."""
        kind, (predictions, detections) = _kind(boxes), assemble(findings, self.scenes)
        scored = None if kind == "true" else detections
        scores = score(predictions, self.scenes, self.records.taxonomy, scored)
        facts = self._facts(saved) | {"boxes": boxes.path if boxes and kind == "given" else kind}
        return Evaluation(scores, predictions, detections, kind, facts, self)

    def predictor(self, model: Diabolo) -> Predictor:
        """The one compiled program, with this model's weights."""
        if self._predictor:
            self._predictor.load(model)
        else:
            self._predictor = Predictor(model, self.settings, self._mesh)
        return self._predictor

    def _facts(self, saved: LoadedModel) -> dict[str, Any]:
        manifest, photos = self.records.manifest, self.records.whole.count
        facts = {"split": manifest.name, "step": saved.step, "init": saved.metadata.origin}
        if manifest.faults:
            facts["faults"] = "; ".join(f"{len(v)} {why}" for why, v in manifest.faults.items())
        if seen := photos - self.records.count:
            facts["excluded"] = f"{seen:,} of the {photos:,} photos: {SEEN}"
        if is_in_doubt(saved.metadata, self.settings.data):
            facts["unknown"] = UNKNOWN
        return facts


def _kind(boxes: BoxSource | None) -> Boxes:
    return "own" if boxes is None else "true" if boxes.path.lower() == "true" else "given"
