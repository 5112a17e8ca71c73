"""Options that several commands share. Each has the name of its keyword in Python."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import click

CLASSIFIERS = click.Choice(["kernel", "lda", "nearest"])
SIZE = click.IntRange(min=1)
Decorator = Callable[[Any], Any]


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have a value, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def side_files(chosen: dict[str, Any]) -> list[Any]:
    """The inputs that options name, which no output may replace."""
    return [chosen.get("masks"), chosen.get("metadata"), chosen.get("manifest")]


def check_inputs(paths: Sequence[Any], chosen: Mapping[str, Any]) -> None:
    """Refuse a command that is given no images."""
    if not paths and not chosen["manifest"]:
        raise click.UsageError("Give a folder, some image files, or a --manifest that lists some.")


def as_words(options: Mapping[str, Any]) -> list[str]:
    """Return the options that have a value, as they are typed."""
    words = []
    for name, value in given(options).items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words.append(f"--{name.replace('_', '-')}")
        if value is not True:
            words.append(text)
    return words


def features(default: str) -> Decorator:
    """The ``--features`` option, with the command's own default."""
    return click.option(
        "--features",
        default=default,
        help="Features joined by commas, such as oltp:sigma=0.03,glcm:levels=32. See gputex list.",
    )


def filters(effect: str) -> Decorator:
    """The ``--filter`` option, with what it does in the command."""
    return click.option(
        "--filter",
        metavar="FILTERS",
        help=f"Measure responses, such as none,log:sigma=1+2,wavelet:name=coif1. {effect}",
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
_A_CHANNEL = (
    "A number from 0, a name, grey, red, green, blue, redness, blueness, hematoxylin, eosin or dab"
)
channel = click.option(
    "--channel", metavar="N|NAME", help=f"{_A_CHANNEL}.  [default: colour turns grey]"
)
_channels = partial(click.option, "--channel", metavar="N|NAME|all")
_SEVERAL = f"{_A_CHANNEL}; several, as in 0,2; or all."
channels = _channels(help=f"{_SEVERAL}  [default: colour turns grey]")
learnt_channels = _channels(help=f"{_SEVERAL}  [default: grey, and colour where it helps]")
wide = click.option(
    "--wide",
    is_flag=True,
    default=None,
    help="All channels, and all responses of --filter, in one row.",
)
_MASKS = "The like-named masks in this folder, which may be the images' own; or one mask"
_masks = partial(click.option, "--masks", metavar="PATH")
_roi = click.option(
    "--roi",
    metavar="NAME,...",
    help="Only these regions of RTSTRUCT, DICOM SEG, .seg.nrrd or GeoJSON masks.  [default: all]",
)
objects = _together(_masks(help=f"{_MASKS}. Each object is a row."), _roi)
masks = _together(_masks(help=f"{_MASKS}. Their background is no data."), _roi)
manifest = click.option(
    "--manifest",
    metavar="FILE",
    help="A table with the columns image and mask, in place of paths. gputex inspect writes one.",
)
annotations = _together(
    click.option(
        "--match",
        metavar="REGEX",
        help="Columns from the named groups of a search in each path, as in '(?P<label>\\w+)_'.",
    ),
    click.option(
        "--metadata",
        metavar="FILE",
        help="Columns, such as label and group, from a CSV or Excel table with a row a file.",
    ),
    click.option("--key", metavar="COLUMN", help="The metadata's column that names the files."),
    click.option("--label", metavar="COLUMN", help="The column that holds the class."),
    click.option(
        "--group", metavar="COLUMN|none", help="The column that holds the specimen or patient."
    ),
)
_reading = _together(
    click.option("--level", type=int, metavar="N", help="The level of a pyramid.  [default: 0]"),
    click.option("--mpp", type=float, metavar="UM", help="Read at this many micrometres a pixel."),
    click.option(
        "--pixel-size",
        type=float,
        metavar="UM",
        help="Of files that do not give theirs, at level 0.",
    ),
    click.option(
        "--tissue", is_flag=True, default=None, help="Find a slide's tissue, and skip the glass."
    ),
    click.option("--axes", metavar="AXES", help="Of arrays that do not name theirs, such as YXC."),
    click.option(
        "--nodata", metavar="VALUE|none", help="What means no data.  [default: as the file says]"
    ),
    click.option(
        "--normalize",
        type=float,
        metavar="S",
        help="First turn each whole image into S * (x - mean) / deviation.",
    ),
    click.option("--keep", metavar="LOW:HIGH", help="Count only the values in this closed range."),
    click.option(
        "--max-pixels",
        type=int,
        metavar="N",
        help="The most pixels of a file to decode at once.  [default: 160000000]",
    ),
)


def _volumes(hidden: bool) -> Decorator:
    whole = "Measure each stack of slices in 3-D."
    sides = "Resample volumes to voxels of this many millimetres; or some axes, as in x=2,y=2."
    how = "How --spacing finds the image's values.  [default: linear]"
    far = "After --keep, drop the values over K standard deviations from their row's mean."
    return _together(
        click.option("--volume", is_flag=True, default=None, hidden=hidden, help=whole),
        click.option("--spacing", metavar="MM", hidden=hidden, help=sides),
        click.option(
            "--interpolation", type=click.Choice(["linear", "cubic"]), hidden=hidden, help=how
        ),
        click.option("--outliers", type=float, metavar="K", hidden=hidden, help=far),
    )


reading = _together(_reading, _volumes(hidden=True))  # so that the library can say why not
reading_volumes = _together(_volumes(hidden=False), _reading)
workers = _together(
    click.option(
        "--workers",
        type=int,
        metavar="N",
        help="Processes that read and compute.  [default: one for each core, within --memory]",
    ),
    click.option(
        "--memory",
        metavar="SIZE",
        help="The most for the whole run, such as 8GB.  [default: a quarter of what is available]",
    ),
)
