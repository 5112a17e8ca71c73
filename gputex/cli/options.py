"""Options that several commands share. Each has the name of its keyword in Python."""

from collections.abc import Callable, Mapping
from typing import Any

import click

CLASSIFIERS = click.Choice(["kernel", "lda", "nearest"])
SIZE = click.IntRange(min=1)
Decorator = Callable[[Any], Any]


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def features(default: str) -> Decorator:
    """The ``--features`` option, with the command's own default."""
    return click.option(
        "--features",
        default=default,
        help="Features joined by commas, such as oltp:sigma=0.03,glcm:levels=32. See gputex list.",
    )


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


device = click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
devices = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or cuda:all.")
seed = click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed of random choices.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace the output, whatever made it.")
tile = click.option("--tile", type=SIZE, metavar="N", help="Cut the images into whole N×N tiles.")
stride = click.option(
    "--stride", type=SIZE, metavar="N", help="Step between tiles.  [default: the tile]"
)
channel = click.option(
    "--channel",
    type=click.IntRange(min=0),
    metavar="N",
    help="One channel, from 0.  [default: colour turns grey]",
)
reading = _together(
    click.option("--axes", metavar="AXES", help="Of arrays that do not name theirs, such as YXC."),
    click.option(
        "--nodata", metavar="VALUE|none", help="What means no data.  [default: as the file says]"
    ),
    click.option(
        "--max-pixels",
        type=int,
        metavar="N",
        help="The most pixels of a file to decode at once.  [default: 160000000]",
    ),
)
workers = _together(
    click.option(
        "--workers",
        type=int,
        metavar="N",
        help="Processes that decode.  [default: one for each core, within --memory]",
    ),
    click.option(
        "--memory",
        metavar="SIZE",
        help="The most for decoding, such as 8GB.  [default: a quarter of what is available]",
    ),
)
