"""Several results as one table, with the mean and standard deviation over each row's runs."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from data_pipelines.errors import UserError
from diabolo_jax.evaluation.roles import RoleBenchmark
from diabolo_jax.evaluation.scores import BENCHMARKS

Result = Mapping[str, Any]
"""What `--json` and `evaluation.json` hold."""

_KINDS: list[type[RoleBenchmark]] = [RoleBenchmark, *BENCHMARKS.values()]
COLUMNS = {
    **{x: keys for each in _KINDS for x, keys in each.columns.items()},
    "Box mAP": "detection.map",
}
FACTS = ("split", "scenario", "photos", "boxes")
"""A row's runs must agree in these. One in which the rows differ gets a column."""


class Cell(NamedTuple):
    mean: float | None = None
    deviation: float | None = None

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Cell":
        """Empty unless every run has the score."""
        if not all(isinstance(value, int | float) for value in values):
            return cls()
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)

    def text(self, sign: str) -> str:
        return sign.join(f"{each:.2f}" for each in self if each is not None) or "-"


class PaperTable(NamedTuple):
    """Columns by their titles."""

    words: dict[str, list[str]]
    scores: dict[str, list[Cell]]

    @classmethod
    def of(cls, rows: Mapping[str, Sequence[Result]]) -> "PaperTable":
        words = {"Model": [*rows], "Runs": [str(len(runs)) for runs in rows.values()]}
        for key in FACTS:
            facts = [_fact(key, name, runs) for name, runs in rows.items()]
            if len({*facts} - {""}) > 1:
                words[key.capitalize()] = facts
        scores = {
            title: [Cell.of([_at(run, keys) for run in runs]) for runs in rows.values()]
            for title, keys in COLUMNS.items()
        }
        return cls(words, {x: cells for x, cells in scores.items() if {*cells} != {Cell()}})

    def lines(self, escape: Callable[[str], str], sign: str) -> list[list[str]]:
        """The titles and then each row, padded so that the columns line up."""
        words = [[escape(x) for x in (title, *cells)] for title, cells in self.words.items()]
        scores = [[title, *(x.text(sign) for x in cells)] for title, cells in self.scores.items()]
        padded = [[x.ljust(max(map(len, column))) for x in column] for column in words]
        padded += [[x.rjust(max(map(len, column))) for x in column] for column in scores]
        return [list(line) for line in zip(*padded, strict=True)]


def holds_scores(content: object) -> bool:
    return any(isinstance(_at(content, keys), int | float) for keys in COLUMNS.values())


def markdown(table: PaperTable) -> str:
    titles, *rows = table.lines(lambda text: re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", text), " ± ")
    rule = [
        "-" * len(x) if at < len(table.words) else ":".rjust(len(x), "-")
        for at, x in enumerate(titles)
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in (titles, rule, *rows))


def latex(table: PaperTable) -> str:
    """It needs the package booktabs."""
    named = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater"}
    escapes = {letter: rf"\text{name}{{}}" for letter, name in (named | {"|": "bar"}).items()}
    # After the `\\` that ends a row, a `[` or `*` would be read as a part of that command.
    escapes |= {letter: f"\\{letter}" for letter in "&%$#_{}"} | {"[": "{[}", "*": "{*}"}
    lines = table.lines(lambda text: "".join(escapes.get(x, x) for x in text), r" $\pm$ ")
    titles, *rows = (rf"{' & '.join(line)} \\" for line in lines)
    begin = rf"\begin{{tabular}}{{{'l' * len(table.words)}{'r' * len(table.scores)}}}"
    body = begin, r"\toprule", titles, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"
    return "".join(f"{line}\n" for line in body)


def comma_separated(table: PaperTable) -> str:
    """Each deviation has its own column. A name that a spreadsheet would run stays text."""
    columns = [
        [title, *(re.sub(r"^(?=[=+\-@])", "'", cell) for cell in cells)]
        for title, cells in table.words.items()
    ]
    for title, cells in table.scores.items():
        for name, values in zip((title, f"{title} SD"), zip(*cells, strict=True), strict=True):
            columns.append([name, *("" if value is None else f"{value:.4f}" for value in values)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue()


FORMATS = {"markdown": markdown, "csv": comma_separated, "latex": latex}


def _at(content: Any, keys: str) -> Any:
    for key in keys.split("."):
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _fact(key: str, name: str, runs: Sequence[Result]) -> str:
    first, *others = sorted({" ".join(str(run[key]).split()) for run in runs if key in run}) or [""]
    if others:
        raise UserError(
            f"The runs of {name} differ in their {key} ({first} and {others[0]}), so they have no "
            "mean. Score them alike, or give each its own row with NAME=PATH."
        )
    return first
