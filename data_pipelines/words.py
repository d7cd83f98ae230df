"""The English of verbs: which words name a role, and the prompt that describes it."""

import re
from collections.abc import Mapping
from functools import cache

from data_pipelines.formats.files import normalise
from data_pipelines.taxonomy import Taxonomy


def plain(name: str) -> str:
    """The same for `Sit_on` and `sit  on`."""
    return " ".join(re.split(r"[\s_]+", normalise(name).casefold())).strip()


@cache
def gerund(verb: str) -> str:
    """`sitting on`, for `sit on` or `sits on`. A word of another language stays as it is."""
    from lemminflect import getAllInflections, getAllLemmas

    first, space, rest = plain(verb).partition(" ")
    for lemma in (first, *getAllLemmas(first, "VERB").get("VERB", ())):
        if forms := getAllInflections(lemma, "VERB").get("VBG"):
            return forms[0] + space + rest
    return first + space + rest


def prompt(verb: str, target: str | None = None) -> str:
    return f"a person {gerund(verb)}" + (f" a {plain(target)}" if target else "")


def role_words(taxonomy: Taxonomy, given: Mapping[str, tuple[str, ...]]) -> list[tuple[str, ...]]:
    """For each role, the words before its target, the best first. `given` is by a role's name."""
    return [
        (*given.get(role.name, ()), plain(taxonomy.verbs[role.verb].name) + " with" * role.slot)
        for role in taxonomy.roles
    ]
