"""``gputex extract``: a folder of images in, a table of features out."""

import logging
from pathlib import Path
from typing import Any, BinaryIO

import click

from gputex.cli import messages, options, process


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
@options.channels
@click.option("--wide", is_flag=True, help="All channels in one row, named in the columns.")
@options.objects
@options.annotations
@click.option(
    "--files-from",
    type=click.File("rb"),
    help="Read more paths from this file, one a line, or from - for standard input.",
)
@options.devices
@options.workers
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@options.reading_volumes
@options.overwrite
def command(
    paths: tuple[str, ...], output: Path, features: str, files_from: BinaryIO | None, **chosen: Any
) -> int:
    """Write a table of features for the images in folders or files.

    There is a row for each image, or each tile with --tile. Run the same command again to resume
    after a break, or to bring the table up to date with the folder.

    \b
    Examples:
      gputex extract photos/ -o features.parquet --tile 64
      gputex extract scans/ --volume --masks scans/ -o tumours.csv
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
