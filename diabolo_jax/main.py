"""The `diabolo` program: flags, and dispatch to a command.

Commands are imported only when they run, so that help and mistakes are answered at once.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from data_pipelines.errors import UserError

OVERRIDE = "--config."
OVERRIDE_HELP = "Any key of the config can be set with --config.KEY=VALUE."
OUT_OF_MEMORY = "Lower data.batch_interactions and data.batch_coco, or data.image_size."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def local_path(text: str) -> Path:
    """The shell leaves a `~` alone after an equals sign."""
    if "://" in text:
        raise argparse.ArgumentTypeError(f"{text} is not on this machine. Give a local path")
    return Path(text).expanduser()


def build_parser() -> Parser:
    parser = Parser(
        prog="diabolo",
        description="Find the people in photos, what each is doing, and to what or whom.",
        epilog="With no command, it trains.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, allow_abbrev=False
        )

    demo = command("demo", "Train and score a tiny model on drawn scenes.", OVERRIDE_HELP)
    demo.add_argument(
        "--workdir",
        metavar="DIR",
        type=local_path,
        default="runs/demo",
        help="default: %(default)s",
    )

    train = command("train", "Train, or resume, and then evaluate.", OVERRIDE_HELP)
    prepare = command("prepare", "Write the TFRecords that a config needs.", OVERRIDE_HELP)
    for each in (train, prepare):
        each.add_argument("--config", required=True, help="a file, or the name of a bundled one")
    train.add_argument(
        "--workdir", metavar="DIR", type=local_path, help="default: runs/ and the config's name"
    )
    prepare.add_argument("--download", action="store_true", help="fetch what is missing first")

    evaluate = command("evaluate", "Score a model on its evaluation split.", OVERRIDE_HELP)
    evaluate.add_argument("model", metavar="MODEL", type=local_path, help="a work folder")
    evaluate.add_argument(
        "--boxes", metavar="true|FILE", help="use the true boxes, or a COCO results file's"
    )
    evaluate.add_argument(
        "--rows", metavar="FILE", type=local_path, help="save the rows: .json or .pkl"
    )
    evaluate.add_argument(
        "--report", metavar="FILE", type=local_path, help="default: in the work folder"
    )

    score = command("score", "Score prediction rows by V-COCO's or H2O's rules.")
    score.add_argument("rows", metavar="ROWS", type=local_path, help="a .json or .pkl file")
    score.add_argument(
        "--instances", metavar="FILE", type=local_path, required=True, help="the boxes"
    )
    score.add_argument(
        "--interactions", metavar="FILE", type=local_path, required=True, help="the verbs"
    )
    score.add_argument("--scenario", choices=("original", "objectness"), default="original")
    for each in (evaluate, score):
        each.add_argument("--json", metavar="FILE", type=local_path, help="save the scores")
    return parser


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


def dispatch(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    if flags.command == "score":
        if overrides:
            raise UserError(f"`diabolo score` reads no config. Drop {OVERRIDE}{min(overrides)}.")
        from diabolo_jax.commands import score

        return score.run(
            flags.rows, flags.instances, flags.interactions, flags.scenario, flags.json
        )

    from diabolo_jax.config import override, read_settings
    from diabolo_jax.process import tune_process

    tune_process()
    if flags.command == "evaluate":
        override({}, overrides)
        from diabolo_jax.commands import evaluate

        outputs = evaluate.Outputs(flags.json, flags.rows, flags.report)
        return evaluate.run(flags.model, overrides, flags.boxes, outputs)

    settings = read_settings(getattr(flags, "config", "demo"), overrides)
    if flags.command == "prepare":
        from diabolo_jax.commands import prepare

        return prepare.run(settings.data, flags.download)
    if flags.command == "demo":
        from diabolo_jax.commands import demo

        return demo.run(settings, flags.workdir)

    from diabolo_jax.commands import train

    return train.run(settings, flags.workdir or Path("runs", Path(flags.config).stem))


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        others, overrides = split_overrides(sys.argv[1:] if arguments is None else arguments)
        if others and others[0].startswith("--") and others[0] != "--help":
            others.insert(0, "train")
        dispatch(build_parser().parse_args(others or ["--help"]), overrides)
    except (UserError, OSError) as error:
        print(f"diabolo: {error}", file=sys.stderr)
        return 1
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print(f"diabolo: {str(error).splitlines()[0]}\n{OUT_OF_MEMORY}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
