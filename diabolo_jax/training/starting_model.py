"""The model that a run starts from: `init`'s weights, and what the words of new verbs say."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from data_pipelines.datasets.hico.taxonomy import PAIRS
from data_pipelines.records import Records
from data_pipelines.scene import Scene
from data_pipelines.training_photos import TrainingPhotos
from data_pipelines.words import gerund, role_words
from diabolo_jax.checkpoints.initial import initialise
from diabolo_jax.inference.phrases.text import encode_text
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import stored_weights, with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training.lexicon import LexiconScenes
from diabolo_jax.training.pairs import pair_scenes
from diabolo_jax.training.phrase_start import PhraseStart

PROMPTS = ("a person {}", "a photo of someone {}.")


class StartingModel:
    def __init__(self, settings: Settings, records: Records, split: Records) -> None:
        self.settings, self.records, self.split = settings, records, split
        fresh = Diabolo(settings.model, records.taxonomy, settings.seed)
        self.initial = initialise(fresh, settings.init, settings.detector)

    @cached_property
    def pairs(self) -> list[Scene]:
        return pair_scenes(self.records, self.split, self.settings)

    @cached_property
    def lexicon_scenes(self) -> LexiconScenes | None:
        if not self.settings.loss.lexicon:
            return None
        return LexiconScenes(self.records, self.pairs, self.settings)

    @property
    def lexicon(self) -> tuple[str, ...]:
        return self.lexicon_scenes.words if self.lexicon_scenes else self.initial.lexicon

    @property
    def learned(self) -> TrainingPhotos:
        """Besides the photos that it will train on."""
        pairs = TrainingPhotos(pairs=PAIRS if self.settings.data.lexicon else ())
        return self.initial.learned | TrainingPhotos.of_coco_ids(x.id for x in self.pairs) | pairs

    def model(self, without: Sequence[int] = ()) -> Diabolo:
        """It takes nothing from the labels of the photos at `without`."""
        model, held = self.initial.model, set(without)
        if not self.settings.model.is_pretrained:
            return model
        if not self.initial.lexicon:
            model = self._with_verb_texts(model)
            model = self.lexicon_scenes.fill(model) if self.lexicon_scenes else model
        if not self.lexicon:
            return model
        scenes = [each for at, each in enumerate(self.records.scenes()) if at not in held]
        words = role_words(model.taxonomy, self.records.dataset.role_words)
        start = PhraseStart(model, self.lexicon, scenes, [each[0] for each in words])
        for verb in self.initial.new_verbs:
            start.answer_as_phrases(model.taxonomy.verb_indices[verb])
        for role in range(len(words)) if self.lexicon_scenes else ():
            start.read_text(role)
        return with_weights(model, start.weights)

    def _with_verb_texts(self, model: Diabolo) -> Diabolo:
        """Each new verb's vector is the mean over the prompts, less what all the verbs share."""
        gerunds, name = self.records.dataset.gerunds, "head/text/verbs"
        words = [gerunds.get(verb.name) or gerund(verb.name) for verb in model.taxonomy.verbs]
        vectors = encode_text([prompt.format(each) for each in words for prompt in PROMPTS])
        vectors = vectors.reshape(len(words), len(PROMPTS), -1).mean(1)
        known = np.asarray(stored_weights(model)[name])
        vectors = np.where(known.any(0), known, (vectors - vectors.mean(0)).T)
        return with_weights(model, {name: vectors})
