"""The flags of the commands that score."""

from diabolo_jax.cli.flags.parser import MODEL_HELP, Parser, add_boxes


def evaluate(parser: Parser) -> None:
    """Score a model on its evaluation split."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_scoring(parser)
    parser.add_output("--rows", "save the rows: .json or .pkl")
    parser.add_output("--report", "default: in the work folder")


def compare(parser: Parser) -> None:
    """Tell whether two models, or two files of rows, differ by more than noise."""
    parser.add_argument("first", metavar="A", help=f"{MODEL_HELP}; or a file of rows")
    parser.add_argument("second", metavar="B", help="the same; differences are B minus A")
    _add_scoring(parser)
    _add_labels(parser)


def score(parser: Parser) -> None:
    """Score prediction rows by V-COCO's or H2O's rules."""
    parser.add_path("rows", "ROWS", "a .json or .pkl file, or predict's lines")
    parser.epilog = "In place of the two label files, name a split with --config.data.KEY=VALUE."
    _add_labels(parser)
    parser.add_output("--json", "save the scores")
    parser.add_overwrite()


def _add_scoring(parser: Parser) -> None:
    parser.epilog = "The data and predict keys can be set with --config.KEY=VALUE."
    add_boxes(parser, "true|FILE", "use the true boxes, or another detector's")
    parser.add_output("--json", "save the scores")
    parser.add_overwrite()


def _add_labels(parser: Parser) -> None:
    parser.add_path("--instances", "FILE", "the true boxes")
    parser.add_path("--interactions", "FILE", "the true verbs")
    parser.add_argument("--scenario", choices=("original", "objectness"), default="original")
