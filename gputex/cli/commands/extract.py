"""``gputex extract``: a folder of images in, a table of features out."""

import logging
from pathlib import Path
from typing import Any, BinaryIO

import click

from gputex.cli import messages, options, process

_DETAILS = """
Paths in the table are relative to the folder given or, with several inputs, to the deepest folder
that holds them all. Bytes that are not UTF-8 are spelled out. The paths of --files-from are in
UTF-8, and relative to the current folder.

The settings are stored as JSON: in a Parquet schema's metadata under gputex, beside a CSV in
NAME.csv.gputex.json, in an NPZ's array gputex, or on an ARFF's first line. A CSV keeps every digit;
so that a spreadsheet runs nothing, the path =1.png is written ./=1.png, and such a label gets ' in
front. An NPZ has the matrix features, named by feature_names, and no pickle. In an ARFF the label
is nominal and last; in Weka, remove the columns before the features (by default, Remove -R 1-4).

OUTPUT.resume holds the rows, 350 to 550 bytes each with the default features, and locks out a
second run. A file counts as changed if its size, inode, modification time or change time has, so a
copy of the folder is computed again. The rows of a linked folder that cannot be reached are kept.
The table is written last and in one step. A job whose rows would not fit on the disk is refused.

Without --overwrite, a table or unfinished run with other settings is not replaced, nor is a table
of another folder. With it, a finished table is computed afresh, and an unfinished run with the same
settings still resumes.

Allow 220 MB for the main process, and for each worker 75 MB with small files or 150 MB with
photographs of 12 megapixels. A volume's zones take about 25 bytes a voxel. Writing rows of
thousands of features takes about 650 MB, once the workers have ended. --workers without --memory
runs that many, whatever they need. A file that needs more than the bound runs alone.
"""


@click.command(epilog=_DETAILS)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="The table: .parquet, .csv, .npz or .arff.",
)
@options.features("oltp,ulbpm")
@options.filters("Each response is a row.")
@options.tile
@options.stride
@options.channels
@options.wide
@options.objects
@options.manifest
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
      gputex extract photos/ -o gabor.csv --features firstorder --filter gabor:wavelength=4+8
    """
    process.limit_address_space()
    if not chosen["scheduler"]:
        process.start_a_worker()

    from gputex.files.find import find_images
    from gputex.files.paths import read_list
    from gputex.files.write.ownership import check_not_input
    from gputex.pipeline import extract_to

    find_images(paths)  # a typed path must exist; a listed one that does not is that file's error
    check_not_input(output, [getattr(files_from, "name", None)])
    inputs = [*paths, *(read_list(files_from.read()) if files_from else ())]
    options.check_inputs(inputs, chosen)
    logging.getLogger("distributed.client").disabled = True  # a lost cluster gets one sentence
    chosen = options.given(chosen)
    report = extract_to(
        output, inputs, features, progress=True, missing_ok=True, reword=messages.as_flags, **chosen
    )
    return messages.close(report, f"{messages.counted(report.rows, 'row')} from", output)
