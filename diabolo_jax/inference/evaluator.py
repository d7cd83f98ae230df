"""A model, run over a split's records and scored."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Mesh
from tqdm import tqdm

from data_pipelines.errors import UserError
from data_pipelines.readers.coco import Results, read_results
from data_pipelines.records import Records
from diabolo_jax.devices import on_cpu
from diabolo_jax.evaluation.files import write_json
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.evaluation.report import write_report
from diabolo_jax.evaluation.report.paper import Boxes
from diabolo_jax.evaluation.scores import Scores, score
from diabolo_jax.evaluation.table import print_scores
from diabolo_jax.inference.predict import Predictor
from diabolo_jax.inference.split import find_in_split, gather, true_boxes
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.saved.model import SavedModel
from diabolo_jax.settings import Settings
from diabolo_jax.training.history import read_history

IMAGES_PER_ACCELERATOR = 8
"""A CPU is fastest with one at a time, which stays in its cache."""


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    predictions: Predictions
    detections: DetectedBoxes
    boxes: Boxes
    facts: dict[str, Any]
    """What a reader of the scores must know in order to trust them."""
    evaluator: "Evaluator"

    def print(self) -> None:
        print_scores(self.scores)
        for name, fact in self.facts.items():
            print(f"{name.capitalize()}: {fact}")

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
            predictions=self.predictions,
            detections=self.detections,
            scenes=self.evaluator.scenes,
            taxonomy=records.taxonomy,
            photos=partial(pipeline.encoded_photos, records),
            metrics=read_history(workdir),
            detector=self.evaluator.settings.model.detector,
            boxes=self.boxes,
        )
        print(f"Report: {path}")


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
        self.predictor = Predictor(model, settings, mesh)
        self.batch_size = mesh.size * (1 if on_cpu(mesh) else IMAGES_PER_ACCELERATOR)

    def evaluate(self, saved: SavedModel, boxes: str | None = None) -> Evaluation:
        """`boxes` is `true`, a COCO results file, or None for the model's own."""
        from data_pipelines import pipeline  # It imports TensorFlow, which training puts off.

        kind: Boxes = "own" if boxes is None else "true" if boxes.lower() == "true" else "given"
        given: list[Results] | None = None
        if kind == "true":
            given = [true_boxes(scene) for scene in self.scenes]
        elif boxes is not None:
            given = self._given_boxes(Path(boxes).expanduser())

        self.predictor.load(saved.model)
        batches = pipeline.evaluation_batches(
            self.records, self.settings.data.image_size, self.batch_size
        )
        found = find_in_split(self.predictor, batches, self.scenes, given)
        progress = tqdm(found, "Evaluating", len(self.scenes), False, unit="photo", disable=None)
        predictions, detections = gather(progress, self.scenes, self.records.taxonomy)
        scored = None if kind == "true" else detections
        scores = score(predictions, self.scenes, self.records.taxonomy, scored)
        facts = self._facts(saved) | {"boxes": boxes if kind == "given" else kind}
        return Evaluation(scores, predictions, detections, kind, facts, self)

    def _given_boxes(self, path: Path) -> list[Results]:
        """Each photo's most confident, as many as the model's own detector would keep."""
        results = read_results(path, self.records.taxonomy, [scene.id for scene in self.scenes])
        kept = [np.argsort(-each.scores, kind="stable") for each in results]
        return [
            Results(*(values[order[: self.settings.predict.max_instances]] for values in each))
            for each, order in zip(results, kept, strict=True)
        ]

    def _facts(self, saved: SavedModel) -> dict[str, Any]:
        manifest, trained = self.records.manifest, saved.description.settings.data
        facts = {"split": manifest.name, "step": saved.step, "init": saved.description.origin}
        if manifest.faults:
            facts["faults"] = "; ".join(f"{len(v)} {why}" for why, v in manifest.faults.items())
        if (trained.eval_split, self.settings.data.eval_split) == ("test", "val"):
            facts["warning"] = "the model was trained on these photos"
        return facts
