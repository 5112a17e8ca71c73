"""``gputex evaluate``: which features and classifier suit these class folders."""

import shlex
import time
from pathlib import Path
from typing import Any

import click

from gputex.cli import messages, options, process

_FOR_TRAIN = ["channel", "masks", "match", "metadata", "level", "mpp", "tissue"]
_FOR_TRAIN += ["axes", "nodata", "max_pixels", "volume", "spacing", "keep"]

_DETAILS = """
Files of a class that hold the same pixels, in whatever format and bit depth, stay on one side.
Copies that were turned, cropped or recompressed do not: leave them out, or give them a group.

A class with one image is split into bands, and tiles that overlap the band under test are not
trained on. Without --tile it is cut into tiles of up to 64×64. New images may score lower.

Every setting is learnt again inside each fold. Rows are ranked by balanced accuracy, the mean over
the classes. True classes are the rows of the confusion matrix. The sheet shows up to 48 mistakes,
most confident first.
"""


@click.command(epilog=_DETAILS)
@click.argument("folder", metavar="FOLDER|TABLE", type=click.Path(exists=True, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="evaluation",
    help="Folder for the tables and pictures.",
)
@click.option(
    "--features",
    multiple=True,
    help="Features joined by commas. Repeat it to compare sets.  "
    "[default: the general recipe and three quick sets]",
)
@click.option(
    "--classifier",
    "classifiers",
    multiple=True,
    type=options.CLASSIFIERS,
    help="Repeat it to compare several.  [default: all]",
)
@options.tile
@options.stride
@click.option(
    "--folds", type=click.IntRange(min=2), default=5, metavar="N", help="How many splits."
)
@options.learnt_channels
@options.wide
@options.objects
@options.annotations
@options.seed
@options.devices
@options.workers
@options.reading_volumes
@options.overwrite
def command(folder: Path, output: Path, overwrite: bool, **chosen: Any) -> int:
    """Cross-validate features and classifiers on labelled images, or on their table.

    An image's class is its subfolder, or its label from --match or --metadata. A group from these,
    such as a patient, is never on both sides of a split.

    It writes a ranked table, a confusion matrix and a sheet of the mistakes. The tiles of an image
    are never on both sides of a split, unless it is the only image of its class: then the image
    is split by region.

    \b
    Examples:
      gputex evaluate photos/ --tile 64
      gputex evaluate features.parquet --metadata patients.csv
    """
    process.reuse_memory()
    process.start_a_worker()
    from gputex.files.tables import read_description
    from gputex.learning.data.stored import is_table
    from gputex.learning.evaluation import evaluate
    from gputex.learning.evaluation_files import claim_folder, save_evaluation

    started = time.perf_counter()
    target = claim_folder(output, overwrite, [folder, *options.side_files(chosen)])
    if target.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError(
            f"{click.format_filename(output)} would become a class of "
            f"{click.format_filename(folder)}; give -o a folder outside it."
        )
    found = evaluate(folder, progress=True, **options.given(chosen))
    save_evaluation(found, target, chosen["seed"])
    data, best = found.data, found.trials[0]

    groups = f" and {len(set(data.origins.units.tolist())):,} groups" if data.has("group") else ""
    click.echo(
        f"{len(data):,} {data.kind} in {len(data.classes):,} classes{groups}, {found.folds} folds."
    )
    if copies := len(data.names) - len(set(data.originals)):
        click.echo(
            f"Copies of other images: {copies:,}. Each stays on its original's side of a split."
        )
    if single := list(data.lone_images):
        which = "Each class" if single == data.classes else f"Each of {messages.listed(single)}"
        click.echo(
            f"{which} has one image, so it is split by region: no pixel is on both sides, but new "
            "images may score lower."
        )
    click.echo("\nrank  balanced  accuracy  classifier  features")
    for rank, trial in enumerate(found.trials, 1):
        scores = f"{trial.balanced_accuracy:8.1%}  {trial.accuracy:8.1%}"
        name = "(default)" if trial.recipe.is_default else trial.features
        click.echo(f"{rank:4}  {scores}  {trial.classifier:10}  {name}")

    wanted = {name: chosen[name] for name in _FOR_TRAIN}
    if is_table(folder):
        made = (read_description(folder) or {})["settings"]
        wanted = {name: made.get(name) for name in _FOR_TRAIN} | options.given(wanted)
    wanted |= {"tile": data.tile, "stride": None if data.stride == data.tile else data.stride}
    wanted["features"] = None if best.recipe.is_default else best.features
    wanted["classifier"] = None if best.classifier == "kernel" else best.classifier
    arguments = options.as_words(wanted)
    path = "FOLDER" if is_table(folder) else click.format_filename(folder)
    if path.startswith("-"):
        path = f"./{path}"
    line = ["gputex", "train", path, *arguments, "-o", "model.gputex"]
    click.echo(f"\nTo train the best: {shlex.join(line)}")
    data.report.seconds = time.perf_counter() - started
    return messages.close(data.report, "the ranking, confusion matrix and mistakes for", output)
