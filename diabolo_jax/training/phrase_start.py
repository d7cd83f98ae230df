"""Sets a head's weights for a verb from its phrases, with the classes that its labels name."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from data_pipelines.datasets.coco import COCO_SUPERCATEGORIES
from data_pipelines.scene import NONE, TARGET, VERB, Scene
from diabolo_jax.inference.phrases.reading import Query
from diabolo_jax.inference.phrases.vocabulary import Lexicon
from diabolo_jax.models.diabolo import Diabolo
from diabolo_jax.models.weights import stored_weights
from diabolo_jax.structures import Vocabulary

COMMONEST = 4
"""A role starts from the mean of its phrases with so many of its targets' classes."""
UNSEEN_CLASS, AKIN_CLASS, NO_TARGET = -2.0, -1.0, -4.0
"""Logits: for a class that no label gives the role, for one of the same supercategory as one that
a label does, and for an answer that is no instance."""
SURE_VERB = 3.0
"""With several targets, a triplet's chance is its verb's times its answer's, which says it all."""
USUAL_LIKENESS = 1.5
"""Of a text to a pair. Each branch has a loss of its own, so the appearance branch cancels it."""


class PhraseStart:
    """`words` has each role's."""

    def __init__(
        self, model: Diabolo, lexicon: Sequence[str], scenes: Sequence[Scene], words: Sequence[str]
    ) -> None:
        self.taxonomy, self.scenes, self.words = model.taxonomy, scenes, words
        self.weights = {
            name: np.array(weight)
            for name, weight in stored_weights(model).items()
            if name.startswith("head/")
        }
        self.lexicon = Lexicon(self.weights, lexicon, self.taxonomy.classes)

    def answer_as_phrases(self, verb: int) -> None:
        roles, weights = np.flatnonzero(self.taxonomy.role_verbs == verb), self.weights
        if not len(roles):
            phrase = self.lexicon.vocabulary([Query(self.taxonomy.verbs[verb].name, None, True)])
            weights["head/prior/verbs"][:, verb] = phrase.texts[:, 0]
            weights["head/appearance/output/active/bias"][verb] = -USUAL_LIKENESS
            weights["head/spatial/output/active/bias"][verb] = phrase.alone[0] + USUAL_LIKENESS
        elif self.taxonomy.protocol.several_targets:
            weights["head/spatial/output/active/bias"][verb] = SURE_VERB
        for role in roles.tolist():
            phrase = self.read_text(role)
            weights["head/prior/classes"][:, role] = phrase.classes - phrase.classes.max()
            weights["head/spatial/output/paired/kernel"][:, role] = phrase.kernel
            weights["head/spatial/output/paired/bias"][role] = phrase.classes.max() + USUAL_LIKENESS
            weights["head/spatial/output/unpaired/bias"][:, role] = NO_TARGET

    def read_text(self, role: int) -> Vocabulary:
        """Has the appearance branch compare regions with the role's phrase, which it returns."""
        phrase = self._mean_phrase(role)
        self.weights["head/prior/roles"][:, role] = phrase.texts
        self.weights["head/appearance/output/paired/bias"][role] = -USUAL_LIKENESS
        return phrase

    def _mean_phrase(self, role: int) -> Vocabulary:
        targets = self._targets(role)
        common = dict(targets.most_common(COMMONEST))
        names = [None, *(self.taxonomy.classes[each] for each in common)]
        phrases = self.lexicon.vocabulary([Query(self.words[role], name) for name in names])
        counts = np.array([0, *common.values()] if common else [1])
        shares, biases = counts / counts.sum(), phrases.classes.max(0)
        by_class = phrases.classes[:, 0] - biases[0] + UNSEEN_CLASS * bool(targets)
        kinds = np.array(
            [COCO_SUPERCATEGORIES.get(x.casefold(), NONE) for x in self.taxonomy.classes]
        )
        is_akin = np.isin(kinds, kinds[list(targets)]) & (kinds != NONE)
        by_class[is_akin] = np.maximum(by_class[is_akin], AKIN_CLASS)
        by_class[list(targets)] = 0
        return Vocabulary(
            phrases.kernel @ shares, by_class + biases @ shares, phrases.texts @ shares, None
        )

    def _targets(self, role: int) -> Counter[int]:
        """How often each class fills the role."""
        _, its_verb, slot, _ = self.taxonomy.roles[role]
        return Counter(
            int(scene.classes[target])
            for scene in self.scenes
            for verb, target in scene.interactions[:, [VERB, TARGET + slot]].tolist()
            if verb == its_verb and target != NONE
        )
