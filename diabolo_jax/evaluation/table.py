"""Scores, and comparisons of them, in a terminal of 80 columns."""

import io
import sys
from collections.abc import Callable, Mapping

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from diabolo_jax.evaluation import summary
from diabolo_jax.evaluation.benchmark import ClassScore
from diabolo_jax.evaluation.bootstrap import CONFIDENCE, Estimate
from diabolo_jax.evaluation.comparison import Comparison, Difference, Verdict
from diabolo_jax.evaluation.scores import Scores
from diabolo_jax.evaluation.summary import margin, percent

CELL = len("100.00 ±10.0")
CLASSES_SHOWN = 10


def print_scores(scores: Scores) -> None:
    console = _console()
    if summary.has_many_classes(scores):
        console.print(_weakest_table(scores), "")
    elif scores.taxonomy.verbs:
        table = _verb_table(scores, lambda _, each: _score(each.estimate))
        table.add_section()
        for index, (title, means) in enumerate(summary.mean_lines(scores).items()):
            cells = {key: _aligned(_score(mean.estimate)) for key, mean in means.items()}
            table.add_row(title, "", *_columns(scores, cells, ""), style="" if index else "bold")
        console.print(table, "")
    if boxes := summary.box_scores(scores):
        console.print("   ".join(f"{name} {percent(value)}" for name, value in boxes.items()))
    console.print("\n".join(summary.notes(scores)), soft_wrap=True)


def print_comparison(comparison: Comparison) -> None:
    def cell(metric: str, of: ClassScore) -> str:
        each = comparison.metrics[metric].per_class[of.name]
        return f"{_signed(each.difference, 1)} {margin(each.margin):>5}{' *'[each.beyond_noise]}"

    console = _console()
    if summary.has_many_classes(comparison.a):
        console.print(_largest_differences(comparison), "")
    elif comparison.a.taxonomy.verbs:
        console.print("B minus A, by verb. A * marks a difference beyond noise.\n")
        console.print(_verb_table(comparison.a, cell), "")
    console.print(_verdict_table(comparison), "")
    console.print("\n".join(_comparison_notes(comparison)), soft_wrap=True)


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="replace")  # Its encoding may lack ±, or a verb's letters.
    # Verbs and classes are the user's words, and must not be read as markup.
    return Console(markup=False, emoji=False, highlight=False)


def _table(first: str, *others: RenderableType) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    table.add_column(first, overflow="fold")
    for header in others:
        table.add_column(header, justify="right", overflow="fold")
    return table


def _verb_table(scores: Scores, cell: Callable[[str, ClassScore], str]) -> Table:
    """`cell` writes one metric of one class."""
    titles = {key: metric.title.replace(", ", "\n") for key, metric in scores.metrics.items()}
    table = _table("Verb", "Cases", *_columns(scores, titles, "Role"))
    for name, cases, roles in summary.verb_lines(scores):
        cells = {
            key: _aligned(*(cell(key, role[key]) for role in roles.values() if key in role))
            for key in scores.metrics
        }
        table.add_row(name, f"{cases:,}", *_columns(scores, cells, "\n".join(filter(None, roles))))
    return table


def _weakest_table(scores: Scores) -> Table:
    """The weakest of the classes that have an interval, and then the means."""
    known = [each for each in scores.first.classes if each.estimate.margin is not None]
    titles = ("Weakest classes", "Cases") if known else ("", "")
    table = _table(*titles, *(each.title for each in scores.metrics.values()))
    for each in sorted(known, key=lambda each: each.ap or 0)[:CLASSES_SHOWN]:
        alike = (metric.per_class.get(each.name) for metric in scores.metrics.values())
        cells = (_aligned(_score(x.estimate) if x else "") for x in alike)
        table.add_row(each.name, f"{each.ranking.positives:,}", *cells)
    table.add_section()
    for index, (title, means) in enumerate(summary.mean_lines(scores).items()):
        cells = (_aligned(_score(means[x].estimate) if x in means else "") for x in scores.metrics)
        table.add_row(title, "", *cells, style="" if index else "bold")
    return table


def _largest_differences(comparison: Comparison) -> Table | str:
    classes = next(iter(comparison.metrics.values())).per_class
    clear = [name for name, each in classes.items() if each.beyond_noise]
    if not clear:
        return "No class differs beyond noise."
    table = _verdict_header(f"Top of {len(clear)} that differ")
    for name in sorted(clear, key=lambda name: -abs(classes[name].difference or 0))[:CLASSES_SHOWN]:
        table.add_row(name, *_verdict_cells(classes[name]))
    return table


def _columns(
    scores: Scores, cells: Mapping[str, RenderableType], role: str
) -> list[RenderableType]:
    """The metrics of whole verbs, the roles' names, and then the metrics of roles."""
    whole = [key for key, x in scores.metrics.items() if x.classes and not x.classes[0].role]
    others = [cells.get(key, "") for key in scores.metrics if key not in whole]
    return [*(cells.get(key, "") for key in whole), role, *others]


def _aligned(*lines: str) -> Text:
    """Rich strips the spaces that end a line when it aligns right, and they keep digits in line."""
    return Text("\n".join(line.rjust(CELL) for line in lines), justify="left")


def _score(estimate: Estimate) -> str:
    return f"{percent(estimate.value)} {margin(estimate.margin):>5}"


def _verdict_header(first: str) -> Table:
    return _table(first, "A", "B", "B - A", f"{CONFIDENCE:.0%} interval", "Verdict")


def _verdict_table(comparison: Comparison) -> Table:
    table = _verdict_header("Score")
    for metric, differences in comparison.metrics.items():
        if differences.per_class:
            title = comparison.a.metrics[metric].title
            table.add_row(title, *_verdict_cells(differences.mean), style="bold")
            for name, each in differences.other_means.items():
                if each.difference is not None:
                    table.add_row(f"  {name}", *_verdict_cells(each))
    for name, each in comparison.boxes.items():
        table.add_row(name, *_verdict_cells(each))
    return table


def _verdict_cells(each: Difference) -> tuple[str, ...]:
    interval = " to ".join(_signed(end, 2) for end in each.interval or ())
    return percent(each.a), percent(each.b), _signed(each.difference, 2), interval, each.verdict


def _signed(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:+.{decimals}f}"


def _comparison_notes(comparison: Comparison) -> list[str]:
    sentences = summary.split_notes(comparison.a)
    for side, scores in (("A", comparison.a), ("B", comparison.b)):
        sentences += [f"{side}: {note}" for note in summary.prediction_notes(scores)]
    sentences += summary.interval_notes(comparison.a)
    if any(each.mean.verdict == Verdict.NOISE for each in comparison.metrics.values()):
        sentences.append("Within noise: these photos cannot tell A from B, which may still differ.")
    if comparison.a.taxonomy.verbs:
        noun, odds = summary.class_noun(comparison.a), 1 / (1 - CONFIDENCE)
        fate = "is beyond noise" if summary.has_many_classes(comparison.a) else "gets a *"
        sentences.append(f"Between equal models, 1 {noun} in {odds:.0f} {fate} by chance.")
    return sentences
