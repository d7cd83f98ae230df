"""What the head's lexicon learns from: the boxes of every labelled interaction, by its words."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from data_pipelines.batch import Labels
from data_pipelines.datasets.hico import training_scenes
from data_pipelines.datasets.hico.taxonomy import HICO
from data_pipelines.errors import UserError
from data_pipelines.records import Records
from data_pipelines.scene import NONE, TARGET, VERB, Scene
from data_pipelines.taxonomy import Taxonomy
from data_pipelines.training_labels import one_box_each, rarity
from data_pipelines.words import prompt, role_words
from diabolo_jax.inference.phrases.text import encode_text
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.heads.phrases import LEXICON_SLOTS, lexicon_taxonomy
from diabolo_jax.models.weights import with_weights
from diabolo_jax.settings import Settings
from diabolo_jax.training.pairs import square_labels, with_bystanders

NO_VERB = "no interaction"
RARE_CLASS = 0.004
"""With a smaller share of an entry's targets, a class is a slip of the labellers."""
PHOTO_SHARE, EXTRA_WEIGHT = 0.25, 0.5
"""Photos' share of the dataset's own draws; and what a scene of `data.lexicon` weighs."""


class Pool(NamedTuple):
    """The training photos' labels come first, in their order."""

    labels: Sequence[Labels]
    chances: Float[np.ndarray, " labels"]


class LexiconScenes:
    """The training photos', those of `data.pairs` and those of `data.lexicon`, by entry."""

    def __init__(self, records: Records, pairs: Sequence[Scene], settings: Settings) -> None:
        self.settings, self.taxonomy = settings, records.taxonomy
        self.donors = [one_box_each(scene, self.taxonomy) for scene in records.scenes()]
        self._entries: dict[str, int] = {}
        own = [words[0] for words in role_words(self.taxonomy, records.dataset.role_words)]
        self.photos = self._in_entries(self.donors, self.taxonomy, own)
        self.pairs, self.extra = self._in_entries(pairs, self.taxonomy, own), []
        if settings.data.lexicon:
            if self.taxonomy.classes[: len(HICO.classes)] != HICO.classes:
                raise UserError("data.lexicon needs a dataset with COCO's 80 classes. Drop it.")
            scenes = training_scenes(Path(settings.data.lexicon).expanduser())
            self.extra = self._in_entries(scenes, HICO, [x[0] for x in role_words(HICO, {})])
        self.words = tuple(self._entries)
        if len(self.words) > LEXICON_SLOTS:
            raise UserError(f"A lexicon holds {LEXICON_SLOTS} roles at most. Set loss.lexicon=0.")

    def fill(self, model: Diabolo) -> Diabolo:
        """Gives the model each entry's text, and the classes that it takes."""
        own, extra = self._counts(self.photos + self.pairs), self._counts(self.extra)
        takes = (own > RARE_CLASS * own.sum(1, keepdims=True)) | (extra > 0)
        texts, unused = encode_text(list(map(prompt, self.words))), LEXICON_SLOTS - len(self.words)
        return with_weights(
            model,
            {
                f"head/lexicon/{name}": np.pad(table, ((0, unused), (0, 0))).astype(np.float32)
                for name, table in (("texts", texts), ("takes", takes))
            },
        )

    def pool(self) -> Pool:
        """Half of the draws are of `data.lexicon`, where a scene with a rare verb is likelier."""
        taxonomy, seed = lexicon_taxonomy(self.taxonomy, len(self.words)), self.settings.seed
        own, extra = self._weights(self.photos + self.pairs), self._weights(self.extra)
        by_rarity = [extra[each.interactions[:, VERB]].max(initial=0.3) for each in self.extra]
        sources = (
            (self.photos, own, np.ones(len(self.photos)), PHOTO_SHARE if self.pairs else 1),
            (self.pairs, own, np.ones(len(self.pairs)), 1 - PHOTO_SHARE),
            (self.extra, EXTRA_WEIGHT * extra**0.5, np.array(by_rarity), 1),
        )
        labels, chances = [], []
        for scenes, weights, odds, share in sources:
            whole = scenes if scenes is self.photos else with_bystanders(scenes, self.donors, seed)
            labels += square_labels(whole, taxonomy, weights, self.settings)
            chances.append(share * odds / (odds.sum() or 1))
        return Pool(labels, np.concatenate(chances))

    def _in_entries(
        self, scenes: Sequence[Scene], taxonomy: Taxonomy, words: Sequence[str]
    ) -> list[Scene]:
        """A row for each role that is filled. Words become an entry when they are first used."""
        of_role = {(x.verb, x.slot): its for x, its in zip(taxonomy.roles, words, strict=True)}

        def translated(scene: Scene) -> Scene:
            rows = [
                (subject, self._entries.setdefault(said, len(self._entries)), other, NONE)
                for subject, verb, *others in scene.interactions.tolist()
                for slot, other in enumerate(others)
                if other != NONE and (said := of_role[verb, slot]) != NO_VERB
            ]
            return replace(scene, interactions=np.array(rows, np.int32).reshape(-1, 4))

        return list(map(translated, scenes))

    def _counts(self, scenes: Sequence[Scene]) -> Float[np.ndarray, "entries classes"]:
        counts = np.zeros((len(self.words), len(self.taxonomy.classes)))
        for scene in scenes:
            rows = scene.interactions
            np.add.at(counts, (rows[:, VERB], scene.classes[rows[:, TARGET]]), 1)
        return counts

    def _weights(self, scenes: Sequence[Scene]) -> Float[np.ndarray, " entries"]:
        counts = self._counts(scenes).sum(1)
        if counts.any():
            counts[counts > 0] = rarity(counts[counts > 0])
        return counts
