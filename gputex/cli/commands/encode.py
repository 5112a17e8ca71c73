"""``gputex encode``: images in, label images out."""

from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_DETAILS = """
oak/1.jpg gives oak/1.png, or oak/1.jpg.png if two names differ only in their extension. Several
pages, or labels of more than 16 bits, give a TIFF. Where there is no data, the value is the number
of labels. Images are decoded whole.
"""


@click.command(epilog=_DETAILS)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for the label images.",
)
@click.option("--pattern", default="oltp", help="Such as ulbp, or riu2:points=16:radius=2.")
@click.option(
    "--border",
    type=click.Choice(["valid", "reflect"]),
    default="valid",
    help="Label inner pixels only, or keep the image's size.",
)
@click.option("--preview", is_flag=True, help="Also write NAME.preview.png, in colour.")
@options.channel
@options.masks
@options.manifest
@options.devices
@options.workers
@options.reading
@options.overwrite
def command(paths: tuple[str, ...], output: Path, pattern: str, **chosen: Any) -> int:
    """Write each image's pattern labels as a lossless image.

    A pixel's value is its label, so the files look dark; add --preview to see them.

    \b
    Example:
      gputex encode photos/ -o labels/ --pattern oltp --preview
    """
    options.check_inputs(paths, chosen)
    process.limit_address_space()
    process.start_a_worker()

    from gputex.pipeline.encode import encode_files

    chosen = options.given(chosen)
    report = encode_files(paths, output, pattern, progress=True, **chosen)
    return messages.close(report, "the labels of", output)
