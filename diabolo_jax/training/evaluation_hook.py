"""A run's evaluations: each host predicts for its share of the photos, and the first scores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from data_pipelines.records import Records
from data_pipelines.training_photos import no_score
from diabolo_jax.checkpoints.history import EVALUATION, REPORT
from diabolo_jax.checkpoints.metadata import write_metadata
from diabolo_jax.checkpoints.packing import Packing, Vectors
from diabolo_jax.checkpoints.pretrained import unfindable
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.evaluation.scores import Scores, benchmark_of
from diabolo_jax.inference.evaluator import Evaluation, Evaluator
from diabolo_jax.inference.split import PhotoPredictions, assemble
from diabolo_jax.inference.thresholds import choose_thresholds
from diabolo_jax.inference.unboxed import of_boxed
from diabolo_jax.training.advice import needing_photos
from diabolo_jax.training.cluster.hosts import Hosts
from diabolo_jax.training.cross_validation import CrossValidation
from diabolo_jax.training.folder import WorkFolder
from diabolo_jax.training.folds import assign_folds
from diabolo_jax.training.inputs import CachedFeatures, Pixels
from diabolo_jax.training.start import Start

CROSS_VALIDATION = "cross_validation.json"
THRESHOLD_PHOTOS = 200
ENOUGH_VAL = 50
"""With fewer val photos, training photos help to choose the thresholds."""
FALLBACKS = ("agent", "detection")
"""The benchmark's headline tells the best checkpoint, or else the first of these that there is."""


class EvaluationHook:
    """Only scores on `val` choose anything. `folder` is None on every host but the first."""

    def __init__(
        self, start: Start, inputs: Pixels, hosts: Hosts, folder: WorkFolder | None
    ) -> None:
        self.metadata, self.hosts, self.folder = start.metadata, hosts, folder
        settings, split = start.metadata.settings, start.streams["evaluation"]
        untrained = Checkpoint(Path(), self.metadata, {}, 0)
        self.evaluator = Evaluator(untrained, settings, split)
        self.training_photos = next(iter(start.streams.values()))
        self.inputs = inputs
        folds = settings.train.folds
        self.cross_validates = bool(folds) and len(assign_folds(self.training_photos, folds)) > 1
        self.on_val = settings.data.eval_split == "val"
        if folder and not split.count and not self.cross_validates:
            print(no_score(split))  # Before the wait, as well as after it.

    def evaluate(self, vectors: Vectors, step: int) -> None:
        """Scores a checkpoint. The last one also settles the default checkpoint."""
        train = self.metadata.settings.train
        in_folds = None
        if step == train.steps and self.cross_validates and isinstance(self.inputs, CachedFeatures):
            in_folds = self._cross_validate(self.inputs)
        predictions, evaluation = self._evaluate(vectors, step)
        if self.folder and evaluation:
            self._log(self.folder, step, evaluation.scores)
        if step == train.steps:
            if best := self._best(vectors, step):
                predictions, evaluation = self._evaluate(*best)
            if not self.cross_validates:
                self._write_thresholds(predictions if self.on_val else [])
        if self.folder and (evaluation := evaluation or in_folds):
            evaluation.facts.update(self._advice(in_folds or evaluation))
            evaluation.write_json(self.folder.path / EVALUATION)
            evaluation.write_report(self.folder.path / REPORT, self.folder.path)
            evaluation.print(self.folder.path / REPORT)
        elif self.folder:
            photos = self.training_photos if self.cross_validates else self.evaluator.records
            print(no_score(photos))
            for verbs in self._advice(None).values():
                print(f"Needs photos: {verbs}")

    def _evaluate(
        self, vectors: Vectors, step: int
    ) -> tuple[list[PhotoPredictions], Evaluation | None]:
        on_host = {group: np.asarray(vector) for group, vector in vectors.items()}
        self.evaluator.set_weights(dict(Packing(self.metadata.layout).unpack(on_host, np)), step)
        if not self.evaluator.scenes:
            return [], None
        if self.folder:
            print(f"Evaluating step {step}.", flush=True)
        predictions = self._predict(self.evaluator.records, self.evaluator.records.count)
        return predictions, self._score(self.evaluator, predictions) if self.folder else None

    def _score(self, evaluator: Evaluator, by_photo: list[PhotoPredictions]) -> Evaluation:
        evaluation = evaluator.score(by_photo)
        if evaluation.facts.pop("undetectable", None):  # `EncodedPhotos` has given those boxes.
            names = unfindable(evaluator.settings.model, evaluator.records.taxonomy)
            evaluation.facts["boxes"] = f"own, but the labels' for {', '.join(names)}"
        return evaluation

    def _predict(self, records: Records, photos: int) -> list[PhotoPredictions]:
        own = self.inputs.predict(self.evaluator, records, self.hosts.share(photos))
        return [PhotoPredictions(*each) for each in self.hosts.gather(own)]

    def _log(self, folder: WorkFolder, step: int, scores: Scores) -> None:
        means = _mean_aps(scores)
        folder.logs.plot(step, {f"evaluation/{name}": mean for name, mean in means.items()})
        ranked_by = benchmark_of(scores.taxonomy).headline, *FALLBACKS
        if self.on_val and (ranked := [means[name] for name in ranked_by if name in means]):
            folder.checkpoints.set_score(step, float(ranked[0]))

    def _best(self, vectors: Vectors, last: int) -> tuple[Vectors, int] | None:
        """The checkpoint with the best score on `val`, unless that is the last."""
        step = last
        if self.folder and self.folder.checkpoints.best not in (None, last):
            sizes = Packing(self.metadata.layout).sizes
            vectors, step = self.folder.checkpoints.restore_model(sizes)
            print(f"Step {step} scored best on val, so it is the default checkpoint.")
        if (step := self.hosts.broadcast(step, int)) == last:
            return None
        return self.hosts.broadcast_arrays(vectors), step

    def _write_thresholds(self, on_val: list[PhotoPredictions]) -> None:
        predictions, scenes = on_val, self.evaluator.scenes if self.on_val else []
        if len(scenes) < ENOUGH_VAL:
            photos = min(THRESHOLD_PHOTOS, self.training_photos.count)
            predictions = predictions + self._predict(self.training_photos, photos)
            scenes = scenes + self.training_photos.scenes()[:photos]
        if self.folder:
            scenes = [replace(scene, id=index) for index, scene in enumerate(scenes)]
            if not self.metadata.settings.data.exhaustive:
                predictions = list(map(of_boxed, predictions, scenes))
            assembled = assemble(predictions, scenes)
            truth, start = (scenes, self.metadata.taxonomy), self.inputs.starting_thresholds()
            self._write(thresholds=choose_thresholds(*assembled, *truth, start=start))

    def _cross_validate(self, inputs: CachedFeatures) -> Evaluation | None:
        """Every host does, since each predicts with the calibration that it gives.

        It leaves out the photos that `init` had learned from. If that is all, there is no score.
        """
        if self.folder:
            print("Cross-validating.", flush=True)
        new = inputs.starting.initial.learned.held_out(self.training_photos)
        photos = new.positions or self.training_photos.positions
        predict, thresholds, by_photo = CrossValidation(inputs).calibration(photos)
        self.evaluator.set_settings(replace(self.metadata.settings, predict=predict))
        if not self.folder:
            return None
        self._write(settings=self.evaluator.settings, thresholds=thresholds)
        if not new.count:
            return None
        checkpoint = Checkpoint(Path(), self.evaluator.metadata, {}, inputs.settings.train.steps)
        evaluator = Evaluator(checkpoint, self.evaluator.settings, new)
        evaluation = self._score(evaluator, by_photo)
        evaluation.facts["split"] += ", by cross-validation"
        evaluation.write_json(self.folder.path / CROSS_VALIDATION)
        return evaluation

    def _advice(self, evaluation: Evaluation | None) -> dict[str, str]:
        photos, scores = self.training_photos, evaluation.scores if evaluation else None
        verbs = needing_photos(photos.scenes(), photos.taxonomy, scores)
        return {"needs photos": verbs} if verbs and photos.dataset.is_label_file else {}

    def _write(self, **chosen: Any) -> None:
        assert self.folder
        self.evaluator.metadata = replace(self.metadata, **chosen)
        write_metadata(self.folder.path, self.evaluator.metadata)


def _mean_aps(scores: Scores) -> dict[str, float]:
    means = {name: metric.mean for name, metric in scores.metrics.items()}
    means["detection"] = scores.detection.map if scores.detection else None
    return {name: mean for name, mean in means.items() if mean is not None}
