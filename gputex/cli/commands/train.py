"""``gputex train``: class folders, a table, masks or strokes in, a model out."""

import time
from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_FOR_FOLDERS = {"features", "classifier", "tile", "stride", "augment", "wide"}
_FOR_FOLDERS |= {"match", "metadata", "key", "label", "group", "filter"}
_NOT_FOR_STROKES = _FOR_FOLDERS | {"workers", "memory", "manifest", "truth"}

_DETAILS = """
--augment rotate adds two random angles, scale the factors 3/4 and 4/3, and noise an SNR of 3 to
100. A copy too small for the features is left out. If every class has just one image, of 128 pixels
or more, it is learnt from 64×64 tiles even without --tile.

The default recipe leaves out its widest scales for small samples. In 2-D it also learns from five
turned, rescaled or noisy copies of a fifth of the samples (at least 64, and at most 2,000), where
--augment adds copies of all. Every classifier scales the rows and projects them on up to 320
principal axes, on the CPU.

A model with features of grey levels keeps their range, and if it learnt from one pixel type,
predict leaves out files of another. If a model depends on brightness, as with those features or
oltp, predict names images with over a quarter of their pixels outside the values trained on. It
also names grey images that are given to a colour model.

The segmenter of class folders ignores --features and --classifier, and also learns from blurred,
noisy and washed-out patches. If it needs colour, it refuses grey images and suffers from a colour
cast; --channel grey leaves colour out. With --channel 0,1,2, the texture of each channel counts.

Strokes are a PNG or TIFF of the image's size. If they are colours, each is a class, named like
#ff0000, and greys and what is transparent are unpainted. If they are numbers, each is a class, and
0 is unpainted; or 255, if that covers most of the picture. A soft brush's blended edge is ignored.
The model learns from the strokes, and then from the regions that grow out of them. It refuses
another pixel type. That of a grey image, or of chosen channels, uses brightness and contrast. That
of a colour image keeps these and colour only if it needs them, or if the regions are too small to
tell.

With --truth, each value or colour in the masks is a class, and so is the background. They are
paired with the images as --masks are, and may lie beside them as a_mask.png. Grey levels and
colours count, so new images must be lit and stored as these were.
"""


@click.command(epilog=_DETAILS)
@click.argument(
    "source", required=False, metavar="[FOLDER|TABLE]", type=click.Path(exists=True, path_type=Path)
)
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The model.")
@click.option(
    "--strokes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Learn to segment from these strokes. Give the image in place of FOLDER.",
)
@click.option(
    "--truth",
    type=click.Path(exists=True, path_type=Path),
    help="Learn to segment from these class masks, which are named after the images.",
)
@click.option(
    "--features",
    help="For predict: features joined by commas.  [default: the general recipe, or a table's own]",
)
@options.filters("The default features are then firstorder.")
@click.option("--classifier", type=options.CLASSIFIERS, help="For predict.  [default: kernel]")
@options.tile
@options.stride
@click.option(
    "--augment",
    is_flag=False,
    flag_value="rotate,scale",
    metavar="[NAMES]",
    help="Also learn from changed copies: any of rotate,scale,noise,equalize.  "
    "[alone: rotate,scale]",
)
@options.learnt_channels
@options.wide
@options.objects
@options.manifest
@options.annotations
@options.seed
@options.device
@options.workers
@options.reading_volumes
@options.overwrite
def command(
    source: Path | None, output: Path, strokes: Path | None, overwrite: bool, **chosen: Any
) -> int:
    """Train a model on labelled images, on their table, on class masks or on painted strokes.

    An image's class is its subfolder, or its label from --match, --metadata or --manifest.
    A model from folders serves both `gputex predict` and `gputex segment`; one from a table of
    `gputex extract` only predicts.

    \b
    Examples:
      gputex train photos/ -o model.gputex
      gputex train features.parquet --metadata patients.csv -o model.gputex
      gputex train images/ --truth masks/ -o model.gputex
      gputex train scene.tif --strokes strokes.png -o model.gputex
    """
    process.reuse_memory()
    if not strokes:
        process.start_a_worker()
    from gputex.files.write.ownership import claim
    from gputex.learning.model_file import ORIGIN
    from gputex.learning.training import train, train_strokes

    started, chosen = time.perf_counter(), options.given(chosen)
    inputs = [source, strokes, chosen.get("truth"), *options.side_files(chosen)]
    target = claim(output, ORIGIN, overwrite, inputs)
    if strokes:
        if source is None or source.is_dir():
            raise click.UsageError("With --strokes, give the image that they were painted on.")
        _refuse(chosen.keys() & _NOT_FOR_STROKES, "--strokes")
        model = train_strokes(source, strokes, **chosen)
        model.save(target)
        click.echo(
            f"Wrote a model of {len(model.classes)} classes ({messages.listed(model.classes)}) to "
            f"{click.format_filename(output)} in {time.perf_counter() - started:.1f} s."
        )
        return 0
    if truth := chosen.pop("truth", None):
        _refuse(chosen.keys() & _FOR_FOLDERS, "--truth")
        model, report = train(source, truth=truth, **chosen)
        model.save(target)
        wrote = f"a segmenter of {len(model.classes)} classes ({messages.listed(model.classes)})"
        return messages.close(report, f"{wrote} from", output)
    model, data = train(source, progress=True, **chosen)
    model.save(target)
    if model.segmenter is None:
        click.echo("This model serves `gputex predict`, but cannot segment.")
    elif chosen.keys() & {"features", "classifier"}:
        click.echo("--features and --classifier shape `gputex predict`; `segment` has its own.")
    data.report.seconds = time.perf_counter() - started
    wrote = f"a model of {len(model.classes):,} classes ({messages.listed(model.classes)}) from"
    if data.kind != "images":
        wrote += f" {len(data):,} {data.kind} in"
    return messages.close(data.report, wrote, output)


def _refuse(unusable: set[str], flag: str) -> None:
    if unusable:
        raise click.UsageError(f"--{min(unusable)} has no use with {flag}; leave it out.")
