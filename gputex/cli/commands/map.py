"""``gputex map``: features at every pixel of an image of any size."""

import time
from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("image", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", required=True, type=_FILE, help="The map: a .tif file.")
@options.features("glcm:levels=32")
@click.option("--window", type=options.SIZE, default=15, metavar="N", help="Side of the window.")
@click.option("--step", type=options.SIZE, default=1, metavar="N", help="Map every N-th pixel.")
@options.channel
@click.option("--sheet", "contact_sheet", type=_FILE, help="Also draw the bands in this .png.")
@options.device
@click.option(
    "--threads", type=options.SIZE, metavar="N", help="CPU threads.  [default: one a core]"
)
@options.reading
@options.overwrite
def command(image: Path, output: Path, features: str, **chosen: Any) -> None:
    """Write the features round every pixel as the bands of a TIFF.

    The image may be of any size. A GeoTIFF keeps its place on the ground and its no-data value.

    \b
    Example:
      gputex map scene.tif -o texture.tif --window 15 --sheet texture.png
    """
    process.reuse_memory()
    from gputex.pipeline.maps import write_map

    started = time.perf_counter()
    made = write_map(image, output, features, progress=True, **options.given(chosen))
    messages.tell(*made.warnings)
    height, width, bands = made.shape
    click.echo(
        f"Wrote {messages.counted(bands, 'band')} of {width:,}×{height:,} to "
        f"{click.format_filename(output)} in {time.perf_counter() - started:.1f} s "
        f"on {made.device}."
    )
