"""The weights for a phrase that has no labels, from its text and the head's lexicon.

The constants come from a logistic regression on verbs that a head had not seen (docs/method.md).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from data_pipelines.words import prompt
from diabolo_jax.inference.phrases.reading import Query
from diabolo_jax.inference.phrases.text import encode_text
from diabolo_jax.structures import IMPOSSIBLE, Vocabulary

NEAR, SOFTNESS = 0.4, 0.1
"""An entry whose cosine with a verb is NEAR counts as much as verbs in general do."""
OTHER_CLASS = 0.2
"""How much an entry counts that has never taken the phrase's class."""
ANY_CLASS = 0.3
"""The chance that an unknown verb takes a given class."""
SPATIAL_GAINS, TEXT_GAINS, BIASES = (0.85, 0.65), (1.0, 0.6), (-1.6, -1.7)
"""For a verb that is like no entry, and for one that is an entry."""
ALONE_BIAS = -4.8


class Lexicon:
    """The head's, on the host. `classes` may go on past the model's own."""

    def __init__(
        self, weights: Mapping[str, np.ndarray], words: Sequence[str], classes: Sequence[str]
    ) -> None:
        def layer(name: str) -> Float[np.ndarray, "entries channels+1"]:
            parts = (weights[f"head/lexicon/{name}/{part}"] for part in ("kernel", "bias"))
            return np.vstack([*parts]).T[: len(words)]

        self.words, self.classes = words, classes
        self.general, self.entries = layer("general")[0], layer("entries")
        texts, takes = (weights[f"head/lexicon/{x}"][: len(words)] for x in ("texts", "takes"))
        self.centre = texts.mean(0)
        self.texts = _unit(texts - self.centre)
        self.takes = np.pad(takes, ((0, 0), (0, len(classes) - takes.shape[1])))

    def vocabulary(self, queries: Sequence[Query], slots: int = 0) -> Vocabulary:
        """It is padded to `slots` phrases."""
        texts = encode_text([prompt(*words) for x in queries for words in (x[:1], x[:2])])
        columns = [*map(self._column, queries, texts[::2] - self.centre, texts[1::2] - self.centre)]
        nowhere = np.full(len(self.classes), IMPOSSIBLE)
        blank = Vocabulary(0 * self.general[:-1], nowhere, 0 * self.centre, IMPOSSIBLE)
        columns += [blank] * (slots - len(columns))
        return Vocabulary(*(np.stack(x, -1, dtype=np.float32) for x in zip(*columns, strict=True)))

    def describe(self, verb: str) -> str:
        """What is known of the verb: its own entry, or the one that it borrows most from."""
        cosines = self.texts @ _unit(encode_text([prompt(verb)])[0] - self.centre)
        if prompt(nearest := self.words[cosines.argmax()]) == prompt(verb):
            return "from its words, and from boxes without photos"
        return "from its words" + f", near {nearest!r}" * int(cosines.max() >= NEAR)

    def _column(self, query: Query, of_verb: np.ndarray, of_phrase: np.ndarray) -> Vocabulary:
        text, nowhere = _unit(of_verb + of_phrase), np.full(len(self.classes), IMPOSSIBLE)
        if query.is_alone:
            return Vocabulary(0 * self.general[:-1], nowhere, text, ALONE_BIAS)
        odds = np.exp((self.texts @ _unit(of_verb) - NEAR) / SOFTNESS)
        if query.target is None:
            chances = np.maximum((odds @ self.takes + ANY_CLASS) / (odds.sum() + 1), 0.01)
            # Of a class that it has never met, the lexicon can say nothing.
            by_class = np.log(np.where(self.takes.any(0), chances, ANY_CLASS))
        else:
            place, by_class = self.classes.index(query.target), nowhere
            odds, by_class[place] = odds * np.maximum(self.takes[:, place], OTHER_CLASS), 0
        shares = odds / (odds.sum() + 1)
        spatial_gain, text_gain, bias = (
            np.interp(shares.sum(), (0, 1), ends) for ends in (SPATIAL_GAINS, TEXT_GAINS, BIASES)
        )
        layer = spatial_gain * (self.general + shares @ self.entries)
        return Vocabulary(layer[:-1], by_class + layer[-1] + bias, text_gain * text, IMPOSSIBLE)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
