"""The flags of the commands that read a config."""

from diabolo_jax.cli.flags.parser import Parser, count

OVERRIDE_HELP = "Any key of the config can be set with --config.KEY=VALUE."


def demo(parser: Parser) -> None:
    """Train and score a tiny model on synthetic scenes."""
    parser.epilog = OVERRIDE_HELP
    parser.set_defaults(config="demo")
    parser.add_path("--workdir", "DIR", "default: %(default)s", default="runs/demo")


def prepare(parser: Parser) -> None:
    """Write the TFRecords that a config needs, and draw a sheet of its labels."""
    _add_config(parser)
    parser.add_argument("--download", action="store_true", help="fetch what is missing first")
    parser.add_output("--sheet", "where to draw the labels; default: beside the records")
    parser.add_overwrite("a picture that is no earlier sheet")


def train(parser: Parser) -> None:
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
        "--target",
        metavar="CHIP:N",
        help="what --dry-run compiles for, such as h100:8; default: this machine",
    )
    memory.add_argument(
        "--memory", metavar="GB", type=count, help="of each device, for --dry-run to check against"
    )


def _add_config(parser: Parser) -> None:
    parser.epilog = OVERRIDE_HELP
    parser.add_argument("--config", required=True, help="a file, or the name of a bundled one")
