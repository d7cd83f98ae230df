"""HICO-DET's 117 verbs and 600 classes, whole and for each of the usual zero-shot splits."""

import re
from dataclasses import replace

from data_pipelines.datasets.coco import COCO
from data_pipelines.datasets.hico import facts
from data_pipelines.taxonomy import Category, Protocol, Verb

PAIRS = tuple(
    (verb, name)
    for name, verbs in facts.VERBS_BY_OBJECT.items()
    for verb in (*verbs.split(), "no_interaction")
)
RARE = frozenset(PAIRS[index] for index in facts.RARE)

HICO = replace(
    COCO,
    name="hico",
    verbs=tuple(Verb(name, Category("action"), ("obj",)) for name in sorted(dict(PAIRS))),
    protocol=Protocol(several_targets=True, keep_empty_boxes=True, boxed_by_pair=True),
    pairs=PAIRS,
)

_UNSEEN = {
    "rare_first": [PAIRS[index] for index in facts.RARE_FIRST],
    "non_rare_first": [PAIRS[index] for index in facts.NON_RARE_FIRST],
    "unseen_object": [pair for pair in PAIRS if pair[1] in facts.UNSEEN_OBJECTS],
    "unseen_verb": [pair for pair in PAIRS if pair[0] in facts.UNSEEN_VERBS],
}
SCENARIOS = {"original": HICO} | {
    name: replace(HICO, name=f"hico-{name}", unseen=tuple(pairs)) for name, pairs in _UNSEEN.items()
}


def _gerund(verb: str) -> str:
    stem, *particle = verb.split("_")
    if re.fullmatch(r"[^aeiou]*[aeiou][^aeiouwy]|control", stem):
        stem += stem[-1]
    return " ".join([re.sub("ie$", "y", stem).removesuffix("e") + "ing", *particle])


GERUNDS = {name: _gerund(name) for name in HICO.verb_indices} | {"no_interaction": "near"}
