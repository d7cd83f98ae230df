"""The scores in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from diabolo_jax.evaluation.scores import Scores
from diabolo_jax.evaluation.summary import box_scores, mean_lines, notes, percent, verb_lines


def print_scores(scores: Scores) -> None:
    # Verbs and classes are the user's words, and must not be read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if scores.taxonomy.verbs:
        console.print(_table(scores))
    if boxes := box_scores(scores):
        console.print("   ".join(f"{name} {percent(value)}" for name, value in boxes.items()))
    console.print("\n".join(notes(scores)), soft_wrap=True)


def _table(scores: Scores) -> Table:
    table = Table(box=box.HORIZONTALS)
    table.add_column("Verb", overflow="fold")
    for header in ("Cases", "Agent AP", "Role", "Role AP\nscenario 1", "Role AP\nscenario 2"):
        table.add_column(header, justify="right", overflow="fold")
    for name, agent, roles in verb_lines(scores):
        table.add_row(
            name,
            f"{agent.ranking.positives:,}",
            percent(agent.ap),
            "\n".join(roles),
            "\n".join(percent(first.ap) for first, _ in roles.values()),
            "\n".join(percent(second.ap) for _, second in roles.values()),
        )
    table.add_section()
    for index, line in enumerate(mean_lines(scores)):
        cells = line.name, "", percent(line.agent), "", percent(line.role1), percent(line.role2)
        table.add_row(*cells, style="" if index else "bold")
    return table
