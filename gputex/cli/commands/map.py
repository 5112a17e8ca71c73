"""``gputex map``: features at every pixel of an image of any size."""

import time
from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_FILE = click.Path(path_type=Path)

_DETAILS = """
TIFF, PNM and .npy files are read a part at a time. Other formats, and a TIFF stored as one
compressed strip, are decoded whole. The map is tiled, uncompressed float32, with the settings and
gray_ranges in its description. One that the disk or ulimit -f has no room for is refused at once.

The coordinate system, transform, control points and RPCs are kept; world files are not read. With
--step N, pixels are N times as large, and each is centred on the pixel that its window is round.
So the map's corner lies (N - 1) / 2 input pixels outside the image's.

The map keeps the no-data value, as the nearest float32, or else uses NaN. A true result that equals
it is moved just clear: where 0 is no data, a contrast of 0 becomes 1.2e-38.
"""


@click.command(epilog=_DETAILS)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True))
@click.option(
    "-o", "--output", required=True, type=_FILE, help="A .tif file, or a folder for several maps."
)
@options.features("glcm:levels=32")
@options.filters("Each response gets its own bands.")
@click.option("--window", type=options.SIZE, default=15, metavar="N", help="Side of the window.")
@click.option("--step", type=options.SIZE, default=1, metavar="N", help="Map every N-th pixel.")
@options.channels
@options.masks
@options.manifest
@click.option(
    "--sheet",
    "contact_sheet",
    type=_FILE,
    help="Also draw the bands over the image, in this .png, or folder.",
)
@options.device
@click.option(
    "--threads", type=options.SIZE, metavar="N", help="CPU threads.  [default: one a core]"
)
@options.workers
@options.reading
@options.overwrite
def command(paths: tuple[str, ...], output: Path, features: str, **chosen: Any) -> int:
    """Write the features round every pixel as the bands of a TIFF.

    The image may be of any size. A GeoTIFF keeps its place on the ground and its no-data value.
    The maps of a folder share one grey range.

    \b
    Example:
      gputex map scene.tif -o texture.tif --window 15 --sheet texture.png
    """
    options.check_inputs(paths, chosen)
    process.reuse_memory()
    from gputex.pipeline.listing import is_one_image
    from gputex.pipeline.maps import write_map

    started, chosen = time.perf_counter(), options.given(chosen)
    (height, width, count), report = write_map(paths, output, features, progress=True, **chosen)
    bands = messages.counted(count, "band")
    if not is_one_image(paths):
        return messages.close(report, f"{bands} for each of", output)
    messages.tell(*report.warnings)
    click.echo(
        f"Wrote {bands} of {width:,}×{height:,} to {click.format_filename(output)} in "
        f"{time.perf_counter() - started:.1f} s on {report.device}."
    )
    return 0
