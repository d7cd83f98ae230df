"""The parser, and the kinds of flag that commands share."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from data_pipelines.errors import UserError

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


def local_path(text: str) -> Path:
    """The shell leaves a `~` alone after an equals sign."""
    if "://" in text:
        raise argparse.ArgumentTypeError(f"{text} is not on this machine. Give a local path")
    return Path(text).expanduser()


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def add_boxes(parser: Parser, value: str, purpose: str) -> None:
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
