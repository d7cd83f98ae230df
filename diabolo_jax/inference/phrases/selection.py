"""Answers phrases with a model: from its own verbs where it has them, or else from their words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from data_pipelines.datasets import DATASETS
from data_pipelines.errors import UserError
from data_pipelines.scene import NONE
from data_pipelines.taxonomy import Category, Protocol, Taxonomy, Verb
from data_pipelines.words import gerund, plain, role_words
from diabolo_jax.checkpoints.metadata import Metadata
from diabolo_jax.checkpoints.reading import Checkpoint
from diabolo_jax.inference.phrases.reading import Query, read_phrases
from diabolo_jax.inference.phrases.text import by_meaning
from diabolo_jax.inference.phrases.vocabulary import Lexicon
from diabolo_jax.settings import Thresholds
from diabolo_jax.structures import PaddedPredictions, Triplets, Vocabulary

THRESHOLD = 0.18
"""For every phrase that the model has no verb for."""
SLOTS = 128
"""Phrases and classes are padded to a multiple of it, so that another one changes no shape."""


class Columns(NamedTuple):
    """For each phrase, where the model answers it, and where the result has it."""

    theirs: Int[np.ndarray, " phrases"]
    """One of its verbs for a verb alone, and otherwise one of its roles."""
    ours: Int[np.ndarray, " phrases"]
    """A verb."""
    is_alone: Bool[np.ndarray, " phrases"]
    takes: Bool[np.ndarray, "phrases classes"]


@dataclass(frozen=True, eq=False)
class Phrases:
    taxonomy: Taxonomy
    """Of the results. Phrases with the same verb share it."""
    thresholds: Thresholds
    readings: Mapping[str, str]
    """How each phrase was read."""
    vocabulary: Vocabulary | None
    columns: Columns

    @classmethod
    def read(cls, model: Checkpoint, phrases: Iterable[str], classes: Sequence[str] = ()) -> Self:
        """`classes` are those of given boxes, which the model need not have."""
        own = model.metadata.taxonomy
        known = set(map(plain, own.classes))
        names = (*own.classes, *{plain(x): x for x in classes if plain(x) not in known}.values())
        queries = read_phrases(phrases, names, by_meaning if model.metadata.lexicon else None)
        spellings = {plain(each.verb): each.verb for each in reversed(queries.values())}
        queries = {text: x._replace(verb=spellings[plain(x.verb)]) for text, x in queries.items()}
        roles: dict[str, tuple[str, ...]] = {}
        for verb, _, is_alone in queries.values():
            roles[verb] = roles.get(verb, ()) if is_alone else ("obj",)
        verbs = tuple(Verb(name, Category("action"), its) for name, its in roles.items())
        ids = own.class_ids + names[len(own.classes) :]
        several = Protocol(several_targets=True)
        return cls.of(model, Taxonomy(own.name, names, ids, verbs, own.subjects, several), queries)

    @classmethod
    def of(cls, model: Checkpoint, taxonomy: Taxonomy, queries: Mapping[str, Query]) -> Self:
        """`taxonomy` has the queries' verbs, and starts with the model's classes."""
        metadata, own = model.metadata, model.metadata.taxonomy
        trained = _trained(metadata, queries.values())
        new = [query for query in dict.fromkeys(queries.values()) if query not in trained]
        _check_open(metadata, new, taxonomy)
        vocabulary, readings = None, {}
        if metadata.lexicon:  # Even if none is new, so that a new one needs no other program.
            lexicon = Lexicon(model.weights, metadata.lexicon, taxonomy.classes)
            vocabulary = lexicon.vocabulary(new, max(1, math.ceil(len(new) / SLOTS)) * SLOTS)
            rows = (0, -len(taxonomy.classes) % SLOTS), (0, 0)
            vocabulary = vocabulary._replace(classes=np.pad(vocabulary.classes, rows))
            readings = {query: lexicon.describe(query.verb) for query in new}
        theirs = trained | {
            query: len(own.verbs if query.is_alone else own.roles) + place
            for place, query in enumerate(new)
        }
        columns = Columns(
            np.array([*theirs.values()]),
            np.array([taxonomy.verb_indices[query.verb] for query in theirs]),
            np.array([query.is_alone for query in theirs]),
            np.array([[x.target in (None, name) for name in taxonomy.classes] for x in theirs]),
        )
        levels, by_verb = metadata.thresholds.for_verbs(own), {}
        for query, place in trained.items():
            verb = place if query.is_alone else own.roles[place].verb
            by_verb[query.verb] = levels[verb]
            readings[query] = f"trained as {own.verbs[verb].name}"
        thresholds = replace(metadata.thresholds, verbs=THRESHOLD, triplets=THRESHOLD)
        return cls(
            taxonomy,
            replace(thresholds, by_verb=dict.fromkeys(taxonomy.verb_indices, THRESHOLD) | by_verb),
            {phrase: f"{_describe(x)}; {readings[x]}" for phrase, x in queries.items()},
            vocabulary,
            columns,
        )

    def select(self, predictions: PaddedPredictions) -> PaddedPredictions:
        """From one photo's predictions with this `vocabulary`, to those in this `taxonomy`."""
        detections, triplets = predictions
        assert triplets
        (theirs, ours, is_alone, takes), taxonomy = self.columns, self.taxonomy
        paired, count = np.flatnonzero(~is_alone), len(detections.scores)
        targets, scores = (each[:, theirs[paired]] for each in triplets[1:])
        scores = scores * (takes[paired[:, None], detections.classes[targets]] & (targets != NONE))
        subject, phrase, _ = found = np.nonzero(scores)
        alone = triplets.agent_scores[:, theirs[is_alone]]
        doer, deed = np.nonzero(alone)
        subjects, verbs = np.r_[subject, doer], np.r_[ours[paired][phrase], ours[is_alone][deed]]
        targets = np.r_[targets[found], np.full(len(doer), NONE)]
        scores = np.r_[scores[found], alone[doer, deed]]
        best, chosen = _ranked(subjects, verbs, targets, scores, (count, len(taxonomy.verbs)))
        roles = taxonomy.role_verbs
        selected = Triplets(best[..., 0], chosen[:, roles], best[:, roles])
        return PaddedPredictions(detections, selected)


def _ranked(
    subjects: np.ndarray,
    verbs: np.ndarray,
    targets: np.ndarray,
    scores: np.ndarray,
    shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and targets of each subject and verb, best first, and each target once."""
    keys, order = np.ravel_multi_index((subjects, verbs), shape), np.argsort(-scores, kind="stable")
    _, firsts = np.unique((keys * (shape[0] + 1) + targets)[order], return_index=True)
    order = order[np.sort(firsts)]
    order = order[np.argsort(keys[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    best = np.zeros((*shape, ranks.max(initial=0) + 1), np.float32)
    chosen, places = np.full(best.shape, NONE), (subjects[order], verbs[order], ranks)
    best[places], chosen[places] = scores[order], targets[order]
    return best, chosen


def _trained(metadata: Metadata, queries: Iterable[Query]) -> dict[Query, int]:
    """The model's verb for each verb alone, or its role, where it has one by those words."""
    own = metadata.taxonomy
    words = role_words(own, DATASETS.get(metadata.settings.data.dataset).role_words)
    roles = {gerund(each): role for role, its in enumerate(words) for each in its}
    verbs = {each: own.roles[role].verb for each, role in roles.items()}
    verbs |= {gerund(verb.name): index for index, verb in enumerate(own.verbs)}
    return {
        query: place
        for query in queries
        if (place := (verbs if query.is_alone else roles).get(gerund(query.verb))) is not None
        and (query.target is None or _admits(own, place, query.target))
    }


def _admits(taxonomy: Taxonomy, role: int, name: str) -> bool:
    kind = "person" if name in taxonomy.subjects else "object"
    return name in taxonomy.classes and taxonomy.roles[role].targets in (kind, "either")


def _check_open(metadata: Metadata, new: Sequence[Query], taxonomy: Taxonomy) -> None:
    own = metadata.taxonomy
    if taxonomy.classes != own.classes and not metadata.lexicon:
        raise UserError(f"This model has no class {taxonomy.classes[-1]!r}, and takes no new one.")
    if new and not metadata.lexicon:
        raise UserError(
            f"This model has not learned {new[0].verb!r} ({_describe(new[0])}), and takes no new "
            f"words. Use `pretrained`, or one of its verbs: {', '.join(own.verb_indices)}."
        )


def _describe(query: Query) -> str:
    target = "no target" if query.is_alone else f"target {query.target or 'of any class'}"
    return f"verb {query.verb!r}, {target}"
