"""``gputex reproduce``: a paper's experiments, as a report."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputex.cli import options
from gputex.cli.messages import SOME_FAILED

if TYPE_CHECKING:
    from gputex.experiments import Results

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_DETAILS = """
Scans may be in any letter case and format, and must be 8-bit and at least 512×512. Missing ones are
listed, and an accuracy on fewer textures is not compared with the paper's. For the ULBPM paper's
four images of a texture, put them in a folder named for the texture or plate, such as scans/cork/
or scans/D4/. --weka takes minutes.

With --classes, each class gives up to 100 tiles (for ulbpm, 256), spread over its images. An image,
its copies and its group stay on one side of a split. A class with one image is split by region. In
oltp, a feature that is no histogram is matched by Euclidean distance, on standardised columns.

After each table of accuracies comes the lead of --features over each baseline. A star marks one
beyond the noise, by a paired t-test over the source images: p < 0.01, adjusted for the number of
comparisons. Name related images with --group, or it overstates the evidence.

A CSV has a row for each cell: its labels, then measured, sd, repeats and paper. The LaTeX tables
need the packages booktabs and graphicx.
"""

report_folder = click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="report",
    help="Folder for the report, tables and figures.",
)


@click.command(epilog=_DETAILS)
@click.argument("paper", type=click.Choice(["oltp", "ulbpm"], case_sensitive=False))
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Folder that holds the scans under their published names, such as D20.gif, in any "
    "subfolder. Without it, the textures are synthetic.",
)
@click.option(
    "--features",
    help="Your own patterns or features, joined by commas, each to get a row and a paired test "
    "against the paper's methods. Load a file of them with: gputex --plugin mine.py reproduce",
)
@click.option(
    "--classes",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Run on your own images in place of the scans. An image's class is its subfolder, or its "
    "label from --match or --metadata.",
)
@click.option(
    "--tile",
    type=options.SIZE,
    metavar="N",
    help="With --classes, the side of the tiles.  [default: 64, or the largest that fits]",
)
@options.channel
@options.manifest
@options.annotations
@report_folder
@click.option(
    "--choices",
    type=_FILE,
    help='TOML file that overrides readings, plates or steps, such as: plates.canvas = "D21"',
)
@click.option("--weka", type=_FILE, metavar="JAR", help="For ulbpm: run real Weka from this jar.")
@options.seed
@options.device
@options.reading
@options.overwrite
def command(paper: str, output: Path, overwrite: bool, **chosen: Any) -> int:
    """Run a paper's experiments, on its scans or on your own images and features.

    The report says which of the paper's claims hold, and under which readings of it. Each table is
    also written as CSV and LaTeX, and each figure as PNG and PDF. If scans are missing or images
    cannot be used, the rest are used and the exit status is 1.
    """
    if chosen["weka"] and paper != "ulbpm":
        raise click.UsageError("--weka is for ulbpm; the OLTP paper does not use Weka.")
    if chosen["classes"]:
        check_outside(output, chosen["classes"])
    from gputex.experiments import reproduce_oltp, reproduce_ulbpm

    run = reproduce_oltp if paper == "oltp" else reproduce_ulbpm
    return report(paper, lambda: run(**options.given(chosen)), output, overwrite)


def check_outside(output: Path, folder: Path) -> None:
    """Refuse to write a report among the images that it is about."""
    if output.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError(
            f"the figures in {output} would later be read as some of the images; "
            f"give -o a folder outside {folder}."
        )


def report(name: str, experiment: Callable[[], "Results"], output: Path, overwrite: bool) -> int:
    """Run an experiment, save its report, print its summary, and return the exit status."""
    from gputex.experiments.report import claim_page

    claim_page(name, output, overwrite)  # try the folder now, not after the work
    results = experiment()
    page = results.save(output, overwrite)
    click.echo(f"{results.summary()}\n\nReport: {click.format_filename(page)}")
    return 0 if results.complete else SOME_FAILED
