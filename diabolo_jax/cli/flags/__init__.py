"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from data_pipelines.errors import UserError
from data_pipelines.formats.boxes.source import BoxSource
from diabolo_jax.cli.flags import prediction, scoring, training
from diabolo_jax.cli.flags.parser import Parser

OVERRIDE = "--config."
IMPORT_HELP = "first run your own code, which registers a head, detector or dataset; repeatable"
COMMANDS = (
    training.demo,
    training.prepare,
    training.train,
    scoring.evaluate,
    prediction.predict,
    prediction.export,
    scoring.compare,
    scoring.score,
    scoring.table,
)
"""Each adds the flags of the module in `cli` that has its name. Its docstring is the help."""


class PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:  # type: ignore[override]
        from importlib.metadata import version  # Slow to import.

        print(parser.prog, version("diabolo-jax"))
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(
        prog="diabolo",
        description="Human-object interaction (HOI) detection: who does what, to what or whom.",
        epilog="With no command, it trains.",
    )
    parser.add_argument("--version", action=PrintVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for add_flags in COMMANDS:
        name, purpose = add_flags.__name__, add_flags.__doc__
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.set_defaults(outputs=[], imports=[])
        add_flags(command)
        command.add_argument(
            "--import", dest="imports", metavar="FILE|MODULE", action="append", help=IMPORT_HELP
        )
    return parser


def box_source(flags: argparse.Namespace) -> BoxSource | None:
    """The three flags about given boxes, as one value."""
    if flags.boxes:
        return BoxSource(flags.boxes, flags.box_classes, flags.box_photos)
    if flags.box_classes or flags.box_photos:
        raise UserError("--box-classes and --box-photos describe --boxes. Add that, or drop them.")
    return None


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
