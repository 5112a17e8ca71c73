"""``gputex extract``: a folder of images in, a table of features out."""

import logging
from pathlib import Path
from typing import Any, BinaryIO

import click

from gputex.cli import messages, options, process


def _channel(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text in (None, "all"):
        return text
    if text and text.isdecimal():
        return int(text)
    raise click.BadParameter(f"{text!r} is not a channel; give a number from 0, or all.")


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="The table: .parquet, .csv, .npz or .arff.",
)
@options.features("oltp,ulbpm")
@options.tile
@options.stride
@click.option(
    "--channel",
    callback=_channel,
    metavar="N|all",
    help="One channel, from 0, or a row for each.  [default: colour turns grey]",
)
@click.option(
    "--masks", metavar="DIR", help="A row for each object of the like-named masks in DIR."
)
@click.option(
    "--files-from",
    type=click.File("rb"),
    help="Read more paths from this file, one a line, or from - for standard input.",
)
@options.devices
@options.workers
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@options.reading
@options.overwrite
def command(
    paths: tuple[str, ...], output: Path, features: str, files_from: BinaryIO | None, **chosen: Any
) -> int:
    """Write a table of features for the images in folders or files.

    There is a row for each image, or each tile with --tile. Run the same command again to resume
    after a break, or to bring the table up to date with the folder.

    \b
    Example:
      gputex extract photos/ -o features.parquet --tile 64
    """
    process.limit_address_space()

    from gputex.files.find import find_images
    from gputex.files.paths import read_list
    from gputex.pipeline import extract_to

    find_images(paths)  # a typed path must exist; a listed one that does not is that file's error
    inputs = [*paths, *(read_list(files_from.read()) if files_from else ())]
    if not inputs:
        raise click.UsageError("Give a folder or some image files, or a list that names some.")
    logging.getLogger("distributed.client").disabled = True  # a lost cluster gets one sentence
    chosen = options.given(chosen)
    report = extract_to(
        output, inputs, features, progress=True, missing_ok=True, reword=messages.as_flags, **chosen
    )
    return messages.close(report, f"{messages.counted(report.rows, 'row')} from", output)
