"""``gputex segment``: a class for each pixel."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputex.cli import messages, options, process

if TYPE_CHECKING:
    from gputex.learning.data.scoring import Score

_FILE = click.Path(exists=True, path_type=Path)

_DETAILS = """
Classes count from 0 in the order of their names, and 255 is no data. Those of strokes and masks
keep their colours, or their values if these fit a byte; no data is then the highest value left.
The overlay has up to 1,600 pixels a side, and a scale bar if the pixel size is known. In a folder,
a TIFF gives a TIFF.

--truth takes values or colours; for a folder, a folder of label images named as masks are. If every
value is the name of a class, they are paired by name, and a further value of 0 means unlabelled.
Otherwise, and for clusters, they are paired one to one by greatest overlap, and the pairs are
printed: check them, since two swapped classes would score as right. No data is not scored.
Recall is the share of a class's true pixels that were found. IoU is those found rightly, over all
that are the class in either image. A folder's pixels are pooled.

A folder's clusters come from up to 8 of its images, of the commonest pixel type. Images of another
type fail.

Every pixel is labelled by binary patterns at radii 1, 2, 4 and 7, and only this step uses --device.
Each label carries a vote for each class, learnt by shrinkage LDA on 16×16 patches and scaled to
log-odds. Votes are summed in cells of 4×4, and belief propagation on a Potts model pools them into
regions with sharp borders. Pieces overlap by 96 pixels.

With a model from class folders, the regions that are found are then learnt again, with that image's
own brightness, contrast and colour, from at most 12 areas of up to 320×320 pixels. Models of format
1 skip this step.
"""


@click.command(epilog=_DETAILS)
@click.argument("files", nargs=-1, type=_FILE, metavar="[MODEL] [PATH]...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="The classes: a .png, or a .tif that keeps georeferencing; or a folder.",
)
@click.option(
    "--clusters", type=click.IntRange(2, 255), metavar="K", help="Find K textures, with no model."
)
@click.option("--truth", type=_FILE, help="A label image to measure recall and IoU against.")
@click.option(
    "--smoothing",
    type=click.FloatRange(0.01, 100),
    default=1.0,
    help="More gives larger regions, and less keeps smaller ones.",
)
@options.learnt_channels
@options.masks
@options.manifest
@click.option(
    "--seed", type=click.IntRange(min=0), help="Seed of the search for --clusters.  [default: 0]"
)
@options.device
@options.workers
@options.reading
@options.overwrite
def command(files: tuple[Path, ...], output: Path, clusters: int | None, **chosen: Any) -> int:
    """Write the class of each pixel, and a coloured overlay with a legend beside it.

    \b
    Examples:
      gputex segment model.gputex scene.tif -o classes.png --truth labels.png
      gputex segment scene.tif --clusters 4 -o classes.png
    """
    needed = (not clusters) + (not chosen["manifest"])
    if len(files) < needed or (clusters and files and files[0].suffix == ".gputex"):
        raise click.UsageError("Give a MODEL and an IMAGE, or an IMAGE and --clusters K.")
    if not clusters and chosen["seed"] is not None:
        raise click.UsageError("--seed is for --clusters; a model makes no random choices.")
    process.reuse_memory()
    from gputex.learning.model import load_model
    from gputex.learning.segmentation import segment
    from gputex.pipeline.listing import is_one_image

    started, model = time.perf_counter(), clusters or load_model(files[0])
    paths = files if clusters else files[1:]
    found = segment(model, paths, output, progress=True, **options.given(chosen))
    if found.score:
        _print_score(found.score)
    click.echo("value   share  class")
    for value, share, name in zip(found.values, found.shares, found.classes, strict=True):
        click.echo(f"{value:5}  {share:6.1%}  {messages.safe(name)}")
    if not is_one_image(paths):
        return messages.close(found.report, "the classes and overlays of", output)
    click.echo(
        f"Wrote {click.format_filename(output)} and {click.format_filename(found.overlay)} "
        f"in {time.perf_counter() - started:.1f} s."
    )
    return 0


def _print_score(score: "Score") -> None:
    """Each class comes before the accuracy, which a large background would flatter."""
    click.echo("recall     IoU  true pixels  class")
    for each in score.classes:
        recall, iou = ("-" if math.isnan(n) else f"{n:.1%}" for n in (each.recall, each.iou))
        name = "(no class)" if each.name is None else messages.safe(each.name)
        paired = "" if score.pairs is None else f"  (truth: {each.truth or 'none'})"
        click.echo(f"{recall:>6}  {iou:>6}  {each.pixels:11,}  {name}{paired}")
    how = "by name" if score.pairs is None else "one to one, by greatest overlap"
    click.echo(
        f"Accuracy: {score.accuracy:.2%} of {score.pixels:,} pixels "
        f"(classes paired with the truth's values {how}).\n"
    )
