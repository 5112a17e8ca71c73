"""``gputex demo``: the main job on synthetic textures, with a picture."""

from pathlib import Path

import click

from gputex.cli import messages, options


@click.command()
@click.option(
    "-o",
    "--output",
    default="gputex-demo",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the images, the table and the picture.",
)
@options.device
def command(output: Path, device: str) -> int:
    """Extract features from a few synthetic textures, and draw them."""
    from gputex import demo

    photos, table, picture, report = demo.run(output.expanduser(), device)
    click.echo(f"Made synthetic textures, not photographs, in {click.format_filename(photos)}.")
    status = messages.close(report, f"{messages.counted(report.rows, 'row')} from", table)
    click.echo(f"Drew tiles, labels and spectra in {click.format_filename(picture)}.")
    click.echo(f"For your own images: gputex extract FOLDER -o features.parquet --tile {demo.TILE}")
    return status
