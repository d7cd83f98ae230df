"""The flags of the commands that score."""

import argparse
from typing import Any, get_args, get_type_hints

from data_pipelines.settings import DataSettings
from diabolo_jax.cli.flags.parser import MODEL_HELP, Parser, add_boxes

SCENARIOS = get_args(get_type_hints(DataSettings)["scenario"])


class FileOrFolder(argparse.Action):
    """A file is guarded as any output is. The command checks a folder that exists."""

    def __call__(self, _: Any, flags: argparse.Namespace, path: Any, *__: Any) -> None:  # type: ignore[override]
        setattr(flags, self.dest, path)
        flags.outputs = [name for name in flags.outputs if name != self.dest]
        flags.outputs += [] if path.is_dir() else [self.dest]


def evaluate(parser: Parser) -> None:
    """Score a model on its evaluation split."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_scoring(parser)
    purpose = "save the predictions: .json or .pkl, or a folder for the benchmark's .mat files"
    parser.add_path("--rows", "FILE", purpose, action=FileOrFolder)
    parser.add_output("--report", "default: in the work folder")


def compare(parser: Parser) -> None:
    """Tell whether two models, or two files of rows, differ by more than noise."""
    parser.add_argument("first", metavar="A", help=f"{MODEL_HELP}; or a file of rows")
    parser.add_argument("second", metavar="B", help="the same; differences are B minus A")
    _add_scoring(parser)
    _add_labels(parser)


def score(parser: Parser) -> None:
    """Score any model's predictions by a benchmark's rules."""
    parser.add_path("rows", "ROWS", "a .json or .pkl file, predict's lines, or a folder of .mat")
    parser.epilog = "In place of label files, name a split with --config.data.KEY=VALUE."
    _add_labels(parser)
    parser.add_output("--json", "save the scores")
    parser.add_overwrite()


def table(parser: Parser) -> None:
    """Print several results as a table, with the mean and deviation over seeds."""
    purpose = "a work folder, scores from --json, or predictions; those of one NAME share a row"
    parser.add_argument("results", metavar="[NAME=]PATH", nargs="+", help=purpose)
    parser.add_argument("--format", choices=("markdown", "csv", "latex"), default="markdown")
    parser.epilog = "Runs that differ only in their seed share a row. Predictions need labels."
    _add_labels(parser)


def _add_scoring(parser: Parser) -> None:
    parser.epilog = "The data and predict keys can be set with --config.KEY=VALUE."
    add_boxes(parser, "true|FILE", "use the true boxes, or another detector's")
    parser.add_output("--json", "save the scores")
    parser.add_overwrite()


def _add_labels(parser: Parser) -> None:
    parser.add_path("--instances", "FILE", "the true boxes, where they have their own file")
    parser.add_path("--interactions", "FILE", "the true verbs")
    parser.add_argument("--scenario", choices=SCENARIOS, default="original")
