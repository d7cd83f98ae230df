"""Predictions for every training photo, each by a head that has not learned from it."""

import zlib
from dataclasses import replace

import jax
import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.records import Records
from diabolo_jax.checkpoints.text import with_verb_texts
from diabolo_jax.evaluation.predictions import DetectedBoxes, Predictions
from diabolo_jax.inference.calibration import calibrated
from diabolo_jax.inference.split import assemble, trim
from diabolo_jax.inference.thresholds import candidates, choose_thresholds
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import Weights, stored_weights, with_weights
from diabolo_jax.settings import PredictSettings, Thresholds
from diabolo_jax.structures import Detections, PaddedPredictions
from diabolo_jax.training.cached import Example, cached_batches
from diabolo_jax.training.inputs import CachedFeatures
from diabolo_jax.training.loop import fit


def assign_folds(records: Records, count: int) -> list[int]:
    """A group of photos lies in one fold."""
    names = (records.manifest.groups.get(str(each.id)) or each.id for each in records.scenes())
    folds = [zlib.crc32(ascii(name).encode()) % count for name in names]
    if len(set(folds)) < 2:
        raise UserError("The training photos or their groups are too few. Set train.folds=0.")
    return folds


class CrossValidation:
    """Making one trains a head for each of `train.folds`, from where the run itself began."""

    def __init__(self, inputs: CachedFeatures) -> None:
        self.inputs, settings, records = inputs, inputs.settings, inputs.streams["interactions"]
        self.scenes, self.taxonomy = records.scenes(), records.taxonomy
        self.folds = assign_folds(records, settings.train.folds)
        model = Diabolo(settings.model, self.taxonomy, settings.seed)
        model = with_verb_texts(model, records.dataset.gerunds)
        self.heads: dict[int, Weights] = {}
        for fold in sorted(set(self.folds)):
            others = [x for x, its in zip(inputs.photos, self.folds, strict=True) if its != fold]
            batches = cached_batches(others, inputs.pairs, settings)
            head = fit(model, settings, batches, inputs.loss_function)
            self.heads[fold] = jax.device_put(stored_weights(head))

    def predict(
        self, settings: PredictSettings, true_boxes: bool = False
    ) -> tuple[Predictions, DetectedBoxes]:
        model, side = self.inputs.model, self.inputs.settings.data.image_size

        @jax.jit
        def predict(weights: Weights, photo: Example) -> PaddedPredictions:
            regions, boxes, labels, _ = jax.tree.map(lambda views: views[:1], photo)
            if true_boxes:
                boxes = Detections(labels.boxes, labels.classes, labels.is_instance * 1.0)
            found = with_weights(model, weights).interactions(boxes, regions, side, settings)
            return jax.tree.map(lambda batch: batch[0], found)

        by_photo = []
        for fold, photo, scene in zip(self.folds, self.inputs.photos, self.scenes, strict=True):
            scale = np.divide(photo.labels.extent[0], (scene.width, scene.height))
            by_photo.append(
                trim(jax.device_get(predict(self.heads[fold], photo)), self.taxonomy, scale)
            )
        return assemble(by_photo, self.scenes)

    def calibration(self) -> tuple[PredictSettings, Thresholds]:
        """The settings under which scores are probabilities, and each verb's threshold on those."""
        truth = self.scenes, self.taxonomy
        raw = replace(
            self.inputs.settings.predict,
            verb_slope=1,
            verb_offset=0,
            triplet_slope=1,
            triplet_offset=0,
        )
        found = self.predict(raw)
        settings = calibrated(raw, *candidates(*found, *truth, choose_thresholds(*found, *truth)))
        return settings, choose_thresholds(*self.predict(settings), *truth, by_verb=True)
