"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.source import BoxSource

OVERRIDE = "--config."
OVERRIDE_HELP = "Any key of the config can be set with --config.KEY=VALUE."
IMPORT_HELP = "first run your own code, which registers a head, detector or dataset; repeatable"
MODEL_HELP = "pretrained, a work folder, an export, or hf://OWNER/NAME"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def add_path(self, flag: str, metavar: str, purpose: str, **options: Any) -> None:
        self.add_argument(flag, metavar=metavar, type=local_path, help=purpose, **options)

    def add_output(self, flag: str, purpose: str) -> None:
        """A file that is checked and locked before the command's work."""
        self.add_path(flag, "FILE", purpose)
        self.get_default("outputs").append(flag.removeprefix("--"))

    def add_overwrite(self, what: str = "an output file that exists") -> None:
        self.add_argument("--overwrite", action="store_true", help=f"replace {what}")


class PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:  # type: ignore[override]
        from importlib.metadata import version  # Slow to import.

        print(parser.prog, version("diabolo-jax"))
        parser.exit()


def local_path(text: str) -> Path:
    """The shell leaves a `~` alone after an equals sign."""
    if "://" in text:
        raise argparse.ArgumentTypeError(f"{text} is not on this machine. Give a local path")
    return Path(text).expanduser()


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def build_parser() -> Parser:
    parser = Parser(
        prog="diabolo",
        description="Human-object interaction (HOI) detection: who does what, to what or whom.",
        epilog="With no command, it trains.",
    )
    parser.add_argument("--version", action=PrintVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for add_flags in (_demo, _prepare, _train, _evaluate, _predict, _export, _compare, _score):
        name, purpose = add_flags.__name__.removeprefix("_"), add_flags.__doc__
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.set_defaults(outputs=[], imports=[])
        add_flags(command)
        command.add_argument(
            "--import", dest="imports", metavar="FILE|MODULE", action="append", help=IMPORT_HELP
        )
    return parser


def _demo(parser: Parser) -> None:
    """Train and score a tiny model on synthetic scenes."""
    parser.epilog = OVERRIDE_HELP
    parser.set_defaults(config="demo")
    parser.add_path("--workdir", "DIR", "default: %(default)s", default="runs/demo")


def _prepare(parser: Parser) -> None:
    """Write the TFRecords that a config needs, and draw a sheet of its labels."""
    _add_config(parser)
    parser.add_argument("--download", action="store_true", help="fetch what is missing first")
    parser.add_output("--sheet", "where to draw the labels; default: beside the records")
    parser.add_overwrite("a picture that is no earlier sheet")


def _train(parser: Parser) -> None:
    """Train, or resume, and then evaluate."""
    _add_config(parser)
    parser.add_argument(
        "--workdir", metavar="DIR", help="local or gs://; default: runs/ and the config's name"
    )
    hosts = parser.add_argument_group("many hosts")
    hosts.add_argument(
        "--distributed", action="store_true", help="join a TPU slice, a Slurm job or --coordinator"
    )
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    hosts.add_argument("--processes", metavar="N", type=count, help="how many there are")
    hosts.add_argument("--process", metavar="I", type=int, help="which one this is, from 0")
    memory = parser.add_argument_group("memory")
    memory.add_argument(
        "--dry-run", action="store_true", help="compile the step without data; print its memory"
    )
    memory.add_argument(
        "--memory", metavar="GB", type=count, help="of each device, for --dry-run to check against"
    )


def _evaluate(parser: Parser) -> None:
    """Score a model on its evaluation split."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    _add_scoring(parser)
    parser.add_output("--rows", "save the rows: .json or .pkl")
    parser.add_output("--report", "default: in the work folder")


def _predict(parser: Parser) -> None:
    """Find the interactions in photos, folders and videos."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_path("inputs", "INPUT", "a photo, folder or video", nargs="+")
    parser.add_output("--output", "default: standard output")
    parser.add_overwrite()
    parser.add_argument(
        "--format",
        choices=("jsonl", "label-studio"),
        default="jsonl",
        help="JSON Lines, or tasks to correct in Label Studio",
    )
    parser.add_path("--draw", "DIR", "draw the results there")
    parser.add_path("--frames", "DIR", "save a video's frames there, as photos to label")
    _add_boxes(parser, "FILE", "use another detector's boxes")
    parser.add_argument(
        "--threshold", metavar="T", type=float, help="from 0 to 1; default: the model's own"
    )
    parser.add_argument(
        "--every", metavar="N", type=count, default=1, help="take every Nth frame of a video"
    )


def _export(parser: Parser) -> None:
    """Write a model to a folder that can be shared."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_path("folder", "DIR", "a new or empty folder")
    parser.add_overwrite("an earlier export in DIR")
    parser.add_argument(
        "--format",
        choices=("safetensors", "stablehlo"),
        default="safetensors",
        help="stablehlo adds a program that runs without this package",
    )


def _compare(parser: Parser) -> None:
    """Tell whether two models, or two files of rows, differ by more than noise."""
    parser.add_argument("first", metavar="A", help=f"{MODEL_HELP}; or a file of rows")
    parser.add_argument("second", metavar="B", help="the same; differences are B minus A")
    _add_scoring(parser)
    _add_labels(parser)


def _score(parser: Parser) -> None:
    """Score prediction rows by V-COCO's or H2O's rules."""
    parser.add_path("rows", "ROWS", "a .json or .pkl file, or predict's lines")
    parser.epilog = "In place of the two label files, name a split with --config.data.KEY=VALUE."
    _add_labels(parser)
    parser.add_output("--json", "save the scores")
    parser.add_overwrite()


def _add_config(parser: Parser) -> None:
    parser.epilog = OVERRIDE_HELP
    parser.add_argument("--config", required=True, help="a file, or the name of a bundled one")


def _add_scoring(parser: Parser) -> None:
    parser.epilog = "The data and predict keys can be set with --config.KEY=VALUE."
    _add_boxes(parser, "true|FILE", "use the true boxes, or another detector's")
    parser.add_output("--json", "save the scores")
    parser.add_overwrite()


def _add_boxes(parser: Parser, value: str, purpose: str) -> None:
    boxes = parser.add_argument_group("given boxes")
    boxes.add_argument("--boxes", metavar=value, help=f"{purpose}: COCO results, lines or YOLO's")
    boxes.add_argument(
        "--box-classes",
        metavar="NUMBERING|FILE",
        help="what their class numbers mean: coco, coco-from-0, coco-from-1, model, or a list",
    )
    boxes.add_argument(
        "--box-photos", metavar="FILE", help="the COCO instances file that their image ids are from"
    )


def box_source(flags: argparse.Namespace) -> BoxSource | None:
    """The three flags about given boxes, as one value."""
    if flags.boxes:
        return BoxSource(flags.boxes, flags.box_classes, flags.box_photos)
    if flags.box_classes or flags.box_photos:
        raise UserError("--box-classes and --box-photos describe --boxes. Add that, or drop them.")
    return None


def _add_labels(parser: Parser) -> None:
    parser.add_path("--instances", "FILE", "the true boxes")
    parser.add_path("--interactions", "FILE", "the true verbs")
    parser.add_argument("--scenario", choices=("original", "objectness"), default="original")


def split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take out `--config.KEY=VALUE` and `--config.KEY VALUE`."""
    others, overrides, remaining = [], {}, iter(arguments)
    for argument in remaining:
        if not argument.startswith(OVERRIDE):
            others.append(argument)
            continue
        key, equals, value = argument.removeprefix(OVERRIDE).partition("=")
        overrides[key] = value if equals else next(remaining, "--")
        if not equals and overrides[key].startswith("--"):
            raise UserError(f"{argument} needs a value: write {argument}=VALUE.")
    return others, overrides
