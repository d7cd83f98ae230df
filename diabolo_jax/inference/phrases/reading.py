"""Reads a phrase as a verb and a target."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import UserError
from data_pipelines.formats.files import normalise, read_text
from data_pipelines.words import plain

MAX_PHRASES, MAX_CHARACTERS = 1024, 100
ANY = ("something", "anything")
PEOPLE = ("people", "someone", "somebody")
ARTICLES = ("a", "an", "the")
OWN_BOXES = (
    "For a class of your own, give its boxes with --boxes=FILE; in Python, name it in "
    "`Detector.load(classes=[...])`, and give `boxes`."
)

Ranker = Callable[[str, Sequence[str]], Sequence[str]]


class Query(NamedTuple):
    verb: str
    target: str | None
    """A class, or None for any."""
    is_alone: bool = False


def read_phrase_file(path: Path) -> list[str]:
    """One on each line. Blank lines, and those that start with #, are skipped."""
    lines = (line.replace("\ufeff", "").strip() for line in read_text(path).splitlines())
    if not (phrases := [line for line in lines if line and not line.startswith("#")]):
        raise UserError(f"{path} holds no phrase. Write one on each line, such as: ride horse")
    return phrases


def read_phrases(
    phrases: Iterable[str], classes: Sequence[str], by_meaning: Ranker | None = None
) -> dict[str, Query]:
    """`by_meaning` finds the classes to suggest for one that is spelt like none."""
    listed = [phrases] if isinstance(phrases, str) else list(phrases)
    if not 0 < len(listed) <= MAX_PHRASES:
        raise UserError(f"Give from 1 to {MAX_PHRASES:,} phrases, not {len(listed):,}.")
    names = {plain(name) + plural: name for plural in ("es", "s", "") for name in classes}
    people = {each: names["person"] for each in PEOPLE if "person" in names}
    endings: dict[str, str | None] = {**dict.fromkeys(ANY), **people, **names}
    return {phrase: _read(phrase, endings, by_meaning) for phrase in map(_checked, listed)}


def explicit_target(phrase: str) -> str | None:
    _, colon, target = phrase.replace("\uff1a", ":").rpartition(":")
    return " ".join(normalise(target).split()) if colon else None


def is_any(target: str) -> bool:
    """Whether it stands for anything or anyone, and so names no class of a user's."""
    return plain(target) in ANY + PEOPLE


def _checked(phrase: object) -> str:
    if not isinstance(phrase, str) or not "".join(phrase.split()).isprintable():
        raise UserError(f"A phrase must be plain text, such as 'ride horse', not {phrase!r:.60}.")
    if not 0 < len(tidy := " ".join(normalise(phrase).split())) <= MAX_CHARACTERS:
        raise UserError(f"A phrase has from 1 to {MAX_CHARACTERS} characters, unlike {tidy!r:.60}.")
    return tidy


def _read(phrase: str, endings: dict[str, str | None], by_meaning: Ranker | None) -> Query:
    if (target := explicit_target(phrase)) is not None:
        if not (verb := phrase.replace("\uff1a", ":").rpartition(":")[0].strip()) or not target:
            raise UserError(f"{phrase!r} lacks a verb or a class. Write it as VERB:CLASS.")
        if plain(target) not in endings:
            raise _unknown(
                phrase, target, sorted({name for name in endings.values() if name}), by_meaning
            )
        return Query(verb, endings[plain(target)])
    words = phrase.split()
    for count in range(1, len(words)):
        if (ending := plain(" ".join(words[count:]))) in endings:
            has_article = count > 1 and plain(words[count - 1]) in ARTICLES
            return Query(" ".join(words[: count - has_article]), endings[ending])
    return Query(phrase, None, is_alone=True)


def _unknown(phrase: str, target: str, classes: list[str], by_meaning: Ranker | None) -> UserError:
    within = [name for name in classes if {*plain(name).split()} & {*plain(target).split()}]
    spelt = difflib.get_close_matches(plain(target), classes, 3, 0.75 if by_meaning else 0)
    nearest = dict.fromkeys(within + spelt or (by_meaning(target, classes) if by_meaning else ()))
    return UserError(
        f"{phrase!r}: the detector has no class {target!r}. Nearest: "
        f"{', '.join([*nearest][:3])}. {OWN_BOXES}"
    )
