"""``gputex robustness``: accuracy on class folders under rotation, equalisation and noise."""

from pathlib import Path
from typing import Any

import click

from gputex.cli import options, process
from gputex.cli.commands.reproduce import check_outside, report, report_folder


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@options.features("riu2,oltp,ulbpm")
@options.tile
@options.channels
@options.objects
@options.manifest
@options.annotations
@report_folder
@options.seed
@options.device
@options.workers
@options.reading
@options.overwrite
def command(folder: Path | None, output: Path, overwrite: bool, **chosen: Any) -> int:
    """Draw accuracy against rotation, equalisation and noise.

    An image's class is its subfolder, or its label from --match or --metadata. Each feature gets a
    curve of its own. Samples are whole images, unless --tile is given or a class has only one
    image.

    The kernel classifier of `gputex evaluate` learns from unchanged samples and is tested on
    changed ones, in up to five folds. `gputex reproduce ulbpm` runs the same sweeps.
    """
    if folder:
        check_outside(output, folder)
    process.reuse_memory()
    process.start_a_worker()
    from gputex.experiments import robustness

    return report(
        "robustness", lambda: robustness(folder, **options.given(chosen)), output, overwrite
    )
