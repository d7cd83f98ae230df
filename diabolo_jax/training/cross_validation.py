"""Predictions for every training photo, each by a head that has not learned from it."""

from collections.abc import Sequence

from diabolo_jax.inference.calibration import calibrated, rescaled
from diabolo_jax.inference.split import PhotoPredictions, assemble
from diabolo_jax.inference.thresholds import candidates, choose_thresholds
from diabolo_jax.inference.unboxed import of_boxed
from diabolo_jax.models.weights import Weights, stored_weights
from diabolo_jax.settings import PredictSettings, Thresholds
from diabolo_jax.training.folds import assign_folds
from diabolo_jax.training.inputs import CachedFeatures
from diabolo_jax.training.loop import fitter


class CrossValidation:
    """Making one trains a head for each of `train.folds`, from where the run itself began."""

    def __init__(self, inputs: CachedFeatures) -> None:
        self.inputs, settings, self.records = (
            inputs,
            inputs.settings,
            inputs.streams["interactions"],
        )
        self.scenes, self.taxonomy = self.records.scenes(), self.records.taxonomy
        self.folds = assign_folds(self.records, settings.train.folds)
        fit = fitter(inputs.model, settings, inputs.loss_function)
        self.heads: list[Weights] = []
        for fold in self.folds:
            batches = inputs.examples.batches(settings, without=fold)
            self.heads.append(stored_weights(fit(inputs.starting.model(without=fold), batches)))

    def predict(
        self, settings: PredictSettings, true_boxes: bool = False
    ) -> list[PhotoPredictions]:
        by_photo: dict[int, PhotoPredictions] = {}
        for fold, head in zip(self.folds, self.heads, strict=True):
            found = self.inputs.encoded.predict(head, settings, self.records, fold, true_boxes)
            by_photo.update(zip(fold, found, strict=True))
        return [by_photo[photo] for photo in range(len(self.scenes))]

    def calibration(
        self, photos: Sequence[int]
    ) -> tuple[PredictSettings, Thresholds, list[PhotoPredictions]]:
        """From these photos: settings that make scores chances, thresholds, and the scores."""
        scenes, start = [self.scenes[x] for x in photos], self.inputs.starting_thresholds()
        raw = self.inputs.settings.predict.calibrated_as(PredictSettings())
        everyone, truth = self.predict(raw), (scenes, self.taxonomy)
        by_photo = [everyone[photo] for photo in photos]
        if not self.inputs.settings.data.exhaustive:
            by_photo = list(map(of_boxed, by_photo, scenes))
        found = assemble(by_photo, scenes)
        thresholds = choose_thresholds(*found, *truth, start=start)
        settings = calibrated(raw, *candidates(*found, *truth, thresholds))
        by_photo = [rescaled(each, settings) for each in by_photo]
        found = assemble(by_photo, scenes)
        return settings, choose_thresholds(*found, *truth, by_verb=True, start=start), by_photo
