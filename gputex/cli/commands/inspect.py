"""``gputex inspect``: what a run would read."""

from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_DETAILS = """
Axes are T (time), Z (depth), P (page), C (channel), Y and X, each with its length. A column that is
empty for every image is left out. Only headers are read, so damaged pixels do not show. The exit
status is 1 if a run would refuse any image.

The manifest has a row for each file, with paths relative to itself. Edit it, and give it to any
command with --manifest, along with the same options for reading.
"""


@click.command(epilog=_DETAILS)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Also write a manifest: a .csv file."
)
@options.channels
@options.wide
@options.objects
@options.manifest
@options.annotations
@options.workers
@options.reading_volumes
@options.overwrite
def command(paths: tuple[str, ...], output: Path | None, **chosen: Any) -> int:
    """Show how each image would be read, with its mask and label, and what is passed over.

    \b
    Examples:
      gputex inspect photos/
      gputex inspect scans/ --masks scans/ -o list.csv
    """
    options.check_inputs(paths, chosen)
    process.start_a_worker()
    from gputex.pipeline import inspect

    found = inspect(paths, output, **options.given(chosen))
    report, columns = found.report, found.table.to_pydict()
    messages.print_columns({name: cells for name, cells in columns.items() if any(cells)})
    if found.passed_over:
        names, reasons = zip(*found.passed_over, strict=True)
        click.echo()
        messages.print_columns({"passed over": names, "as": reasons})
    messages.tell(*(f"{messages.safe(name)}: {reason}" for name, reason in report.failures))
    messages.tell(*report.warnings)
    notes = [f"{messages.counted(report.images - len(report.failures), 'image')} would be read"]
    if report.failures:
        notes.append(f"{len(report.failures):,} would fail")
    if report.key:
        notes.append(f"the metadata's key is {messages.safe(report.key)}")
    if output:
        notes.append(f"the manifest is {click.format_filename(output)}")
    click.echo(f"\n{'; '.join(notes)}.")
    return messages.SOME_FAILED if report.failures else 0
