"""``gputex reproduce``: a paper's experiments, as a report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputex.cli import options
from gputex.cli.messages import SOME_FAILED

if TYPE_CHECKING:
    from gputex.experiments import Results

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

report_folder = click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="report",
    help="Folder for the report, tables and figures.",
)


@click.command()
@click.argument("paper", type=click.Choice(["oltp", "ulbpm"], case_sensitive=False))
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Folder that holds the scans under their published names, such as D20.gif, in any "
    "subfolder. Without it, the textures are synthetic.",
)
@report_folder
@click.option(
    "--choices",
    type=_FILE,
    help='TOML file that overrides plates or steps, such as: plates.canvas = "D21"',
)
@click.option("--weka", type=_FILE, metavar="JAR", help="For ulbpm: run real Weka from this jar.")
@options.seed
@options.device
@options.overwrite
def command(
    paper: str,
    data: Path | None,
    output: Path,
    choices: Path | None,
    weka: Path | None,
    seed: int,
    device: str,
    overwrite: bool,
) -> int:
    """Run a paper's experiments and report which of its claims hold.

    If scans are missing, the rest are used and the exit status is 1.
    """
    if weka and paper != "ulbpm":
        raise click.UsageError("--weka is for ulbpm; the OLTP paper does not use Weka.")
    from gputex.experiments import reproduce_oltp, reproduce_ulbpm

    run = reproduce_oltp if paper == "oltp" else partial(reproduce_ulbpm, weka=weka)
    return report(
        paper, lambda: run(data, choices=choices, seed=seed, device=device), output, overwrite
    )


def report(name: str, experiment: Callable[[], "Results"], output: Path, overwrite: bool) -> int:
    """Run an experiment, save its report, print its summary, and return the exit status."""
    from gputex.experiments.report import claim_page

    claim_page(name, output, overwrite)  # try the folder now, not after the work
    results = experiment()
    page = results.save(output, overwrite)
    click.echo(f"{results.summary()}\n\nReport: {click.format_filename(page)}")
    return 0 if results.complete else SOME_FAILED
