"""The flags of the commands that put a model to use."""

from data_pipelines.media.addresses import is_address
from diabolo_jax.cli.flags.parser import MODEL_HELP, Parser, add_boxes, count, local_path


def predict(parser: Parser) -> None:
    """Find the interactions in photos, folders, videos and live streams."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        type=lambda text: text if is_address(text) else local_path(text),
        nargs="+",
        help="a photo, folder or video; or camera:0, rtsp://HOST/PATH or http://HOST/PATH",
    )
    parser.add_argument(
        "--find",
        metavar="PHRASE",
        action="append",
        help='report only: "type on laptop", "throw something", wave or VERB:CLASS; repeatable',
    )
    parser.add_path("--find-file", "FILE", "more phrases, one on each line")
    parser.add_output("--output", "default: standard output")
    parser.add_output("--events", "write who did what and when in videos, as .csv or .jsonl")
    parser.add_overwrite()
    parser.add_argument(
        "--format",
        choices=("jsonl", "label-studio"),
        default="jsonl",
        help="JSON Lines, or tasks to correct in Label Studio",
    )
    parser.add_path("--draw", "DIR", "draw the results there")
    parser.add_path("--frames", "DIR", "save a video's frames there, as photos to label")
    add_boxes(parser, "FILE", "use another detector's boxes")
    parser.add_argument(
        "--threshold", metavar="T", type=float, help="from 0 to 1; default: the model's own"
    )
    parser.add_argument(
        "--every", metavar="N", type=count, default=1, help="take every Nth frame of a video"
    )


def export(parser: Parser) -> None:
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
