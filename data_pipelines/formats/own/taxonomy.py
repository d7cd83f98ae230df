"""The taxonomy of a user's labels: inferred from them, as far as `data.taxonomy` gives none."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from data_pipelines.errors import UserError
from data_pipelines.formats.files import located, read_json
from data_pipelines.formats.own.entries import PhotoLabels, Strict, VerbLabel, checked_name
from data_pipelines.taxonomy import Category, Protocol, Targets, Taxonomy, Verb

NAME = "own"
ROLES = ("obj", "instr")
"""As the benchmarks call them, so that a verb which they share keeps its weights."""


class _File(Strict):
    """The file that `data.taxonomy` names. What it leaves out is inferred."""

    classes: list[str] | None = None
    subjects: list[str] | None = None
    verbs: dict[str, list[Literal["target", "instrument"]]] | list[str] | None = None
    """With the roles of each, or else those are inferred."""
    exclusive: dict[str, list[str]] = {}  # noqa: RUF012 (msgspec copies it)


def infer_taxonomy(entries: Sequence[PhotoLabels], file: Path | None) -> Taxonomy:
    """Names are sorted, so that the order of the lines changes nothing."""
    given = _read_given(file) if file else _File()
    labels = ((entry, each.label) for entry in entries for each in entry.line.instances)
    classes = _names("class", given.classes, labels, file)
    verbs = _names(
        "verb", given.verbs, ((entry, row.verb) for entry, row in _interactions(entries)), file
    )
    agents = (
        (entry, entry.line.instances[row.subject].label) for entry, row in _interactions(entries)
    )
    subjects = _names("subject", given.subjects, agents, file)
    members = [verb for names in given.exclusive.values() for verb in names]
    if unknown := [*({*subjects} - {*classes}), *({*members} - {*verbs})]:
        raise UserError(f"{file}: {min(unknown)!r} is no class or verb. Correct it, or add it.")
    if len({*members}) < len(members):
        raise UserError(f'{file}: "exclusive" names a verb twice. Put it in one category.')
    roles, categories = _role_counts(entries, given, file), _categories(entries, subjects, given)
    taxonomy = Taxonomy(
        name=NAME,
        classes=classes,
        class_ids=classes,
        verbs=tuple(Verb(name, categories[name], ROLES[: roles[name]]) for name in verbs),
        subjects=subjects,
        protocol=Protocol(several_targets=any(map(_has_several_targets, entries))),
    )
    _check_expressible(entries, taxonomy)
    return taxonomy


def listed_names(file: Path | None) -> tuple[list[str], list[str]]:
    """The classes and the verbs that `data.taxonomy` lists, in its order."""
    given = _read_given(file) if file else _File()
    return given.classes or [], [*(given.verbs or ())]


def lookalikes(taxonomy: Taxonomy) -> Iterator[str]:
    """Names that differ only in accents, spaces or punctuation, which may or may not be meant."""
    for names in (taxonomy.classes, taxonomy.verb_indices):
        first: dict[str, str] = {}
        for name in names:
            letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name)).casefold()
            if (other := first.setdefault(letters or name, name)) != name:
                yield f"{other!r} and {name!r}"


def _read_given(file: Path) -> _File:
    given = read_json(file, _File, "a taxonomy (docs/labels.md)", unique_keys=True)
    with located(file):
        verbs = given.verbs and [checked_name(verb) for verb in given.verbs]
        if verbs and isinstance(given.verbs, dict):
            verbs = {checked_name(verb): roles for verb, roles in given.verbs.items()}
        return _File(
            given.classes and [checked_name(name) for name in given.classes],
            given.subjects and [checked_name(name) for name in given.subjects],
            verbs,
            {
                name: [checked_name(verb) for verb in verbs]
                for name, verbs in given.exclusive.items()
            },
        )


def _interactions(entries: Iterable[PhotoLabels]) -> Iterator[tuple[PhotoLabels, VerbLabel]]:
    return ((entry, row) for entry in entries for row in entry.line.interactions or ())


def _names(
    kind: str,
    given: Iterable[str] | None,
    uses: Iterable[tuple[PhotoLabels, str]],
    file: Path | None,
) -> tuple[str, ...]:
    """The given names, which must cover those in use; or else those in use."""
    first_use: dict[str, PhotoLabels] = {}
    for entry, name in uses:
        first_use.setdefault(name, entry)
    names = tuple(sorted(first_use) if given is None else dict.fromkeys(given))
    known, spellings = set(names), dict[str, str]()
    for name, entry in first_use.items():
        if name not in known:
            raise entry.fault(f"unknown {kind} {name!r}. Spell it as {file} does, or add it there.")
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise entry.fault(
                f"the {kind} {name!r} differs only in case from {other!r} "
                f"({first_use[other].place}). They are probably the same: spell them alike."
            )
    return names


def _role_counts(entries: Sequence[PhotoLabels], given: _File, file: Path | None) -> dict[str, int]:
    """0 for a verb that never has a target, 2 for one that ever has an instrument, or else 1."""
    counts: dict[str, int] = defaultdict(int)
    declared = given.verbs if isinstance(given.verbs, dict) else None
    for verb, roles in (declared or {}).items():
        counts[verb] = 2 if "instrument" in roles else int("target" in roles)
    for entry, row in _interactions(entries):
        count = 2 if row.instrument is not None else int(row.target is not None)
        if count > counts[row.verb] and declared is not None:
            role = "an instrument" if count == 2 else "a target"
            raise entry.fault(f"{row.verb!r} has {role}, but not in {file}. Add that role there.")
        counts[row.verb] = max(count, counts[row.verb])
    return counts


def _categories(
    entries: Sequence[PhotoLabels], subjects: Sequence[str], given: _File
) -> dict[str, Category]:
    """A verb may take the kinds of target that it has in the labels: subjects, objects or both."""
    targets: dict[str, set[bool]] = defaultdict(set)
    for entry, row in _interactions(entry for entry in entries if entry.line.split != "test"):
        if row.target is not None:
            targets[row.verb].add(entry.line.instances[row.target].label in subjects)

    def kind(verbs: Iterable[str]) -> Targets:
        seen = {is_subject for verb in verbs for is_subject in targets[verb]}
        return "person" if seen == {True} else "object" if seen == {False} else "either"

    categories: dict[str, Category] = defaultdict(lambda: Category("action"))
    categories.update({verb: Category("action", kind([verb])) for verb in list(targets)})
    for name, verbs in given.exclusive.items():
        categories.update(dict.fromkeys(verbs, Category(name, kind(verbs), exclusive=True)))
    return categories


def _has_several_targets(entry: PhotoLabels) -> bool:
    filled = {
        (row.subject, row.verb, slot, other)
        for row in entry.line.interactions or ()
        for slot, other in enumerate((row.target, row.instrument))
        if other is not None
    }
    return len({role[:3] for role in filled}) < len(filled)


def _check_expressible(entries: Sequence[PhotoLabels], taxonomy: Taxonomy) -> None:
    """Refuses labels that a model of this taxonomy could never predict."""
    exclusive = {
        verb.name: verb.category.name for verb in taxonomy.verbs if verb.category.exclusive
    }
    for entry in entries:
        chosen: dict[tuple[int, str], str] = {}
        for row in entry.line.interactions or ():
            if row.verb in exclusive:
                other = chosen.setdefault((row.subject, exclusive[row.verb]), row.verb)
                if other != row.verb:
                    raise entry.fault(
                        f"instance {row.subject} does both {other!r} and {row.verb!r}, which "
                        "data.taxonomy makes exclusive. Keep one."
                    )
            if row.instrument is not None and taxonomy.instruments == "object":
                label = entry.line.instances[row.instrument].label
                if label in taxonomy.subjects:
                    raise entry.fault(
                        f"the instrument of {row.verb!r} is a {label}. Make them its target."
                    )
