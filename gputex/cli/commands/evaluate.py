"""``gputex evaluate``: which features and classifier suit these class folders."""

from __future__ import annotations

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gputex.cli import messages, options, process

if TYPE_CHECKING:
    from gputex.learning.evaluation import Evaluation, Trial

_NOT_FOR_TRAIN = {"classifiers", "folds", "device", "workers", "memory"}

_DETAILS = """
Files of one class and size that hold the same picture stay on one side, whatever their format, bit
depth, window or gamma. Copies that were turned, cropped, resized or saved as JPEG may not: leave
them out, or give them a group.

A class with one image is split into bands, and tiles that overlap the band under test are not
trained on. Without --tile it is cut into tiles of up to 64×64. New images may score lower.

Every setting is learnt again inside each fold. Rows are ranked by balanced accuracy, the mean over
the classes. The default, or the first --features with the first --classifier, is recommended unless
another row beats it in a paired permutation test over the groups or images, at the 5% level for all
the rows together.

The other files are about the recommended row. predictions.csv has each sample's fold and its
probabilities while it was held out; the AUC of two classes is taken over all of these. True classes
are the rows of the confusion matrix. The sheet shows up to 48 mistakes, most confident first.
"""


@click.command(epilog=_DETAILS)
@click.argument(
    "folder", required=False, metavar="[FOLDER|TABLE]", type=click.Path(exists=True, path_type=Path)
)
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
@options.filters("The default features are then firstorder.")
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
@options.manifest
@options.annotations
@options.seed
@options.devices
@options.workers
@options.reading_volumes
@options.overwrite
def command(folder: Path | None, output: Path, overwrite: bool, **chosen: Any) -> int:
    """Cross-validate features and classifiers on labelled images, or on their table.

    An image's class is its subfolder, or its label from --match, --metadata or --manifest. A
    group from these, such as a patient, is never on both sides of a split. While a column could be
    the group, say which with --group COLUMN, or give --group none.

    It writes a ranking, every held-out prediction, a confusion matrix and a sheet of the mistakes.
    The tiles of an image are never on both sides of a split, unless it is the only image of its
    class: then the image is split by region.

    \b
    Examples:
      gputex evaluate photos/ --tile 64
      gputex evaluate tumours.csv --label outcome --group patient
    """
    process.reuse_memory()
    process.start_a_worker()
    from gputex.learning.evaluation import evaluate
    from gputex.learning.evaluation_files import claim_folder, save_evaluation

    started = time.perf_counter()
    target = claim_folder(output, overwrite, [folder, *options.side_files(chosen)])
    if folder and target.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError(
            f"{click.format_filename(output)} would become a class of "
            f"{click.format_filename(folder)}; give -o a folder outside it."
        )
    found = evaluate(folder, progress=True, **options.given(chosen))
    save_evaluation(found, target, chosen["seed"])
    data = found.data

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
    _print_ranking(found)
    click.echo(f"\n{_verdict(found)}")
    rank = found.rank_of(found.recommended)
    which = "the default" if _is_default(found.recommended) else f"rank {rank}"
    click.echo(
        f"To train {'the best' if rank == 1 else which}: {_train_line(found, folder, chosen)}"
    )
    data.report.seconds = time.perf_counter() - started
    return messages.close(data.report, "the ranking, predictions and mistakes for", output)


def _print_ranking(found: Evaluation) -> None:
    has_auc = found.baseline.auc is not None
    click.echo(f"\nrank  balanced  accuracy{'    AUC' if has_auc else ''}  classifier  features")
    for rank, trial in enumerate(found.trials, 1):
        scores = f"{trial.balanced_accuracy:8.1%}  {trial.accuracy:8.1%}"
        if has_auc:
            scores += f"  {trial.auc:.3f}"
        name = "(default)" if trial.recipe.is_default else trial.features
        click.echo(f"{rank:4}  {scores}  {trial.classifier:10}  {name}")


def _is_default(trial: Trial) -> bool:
    return trial.recipe.is_default and trial.classifier == "kernel"


def _verdict(found: Evaluation) -> str:
    """Return a sentence on why a trial is recommended."""
    baseline, chosen = found.baseline, found.recommended
    name = "the default" if _is_default(baseline) else "the first choice"
    if found.trials[0] is baseline:
        return f"Nothing beats {name}."
    rival = found.trials[0] if chosen is baseline else chosen
    points = 100 * (rival.balanced_accuracy - baseline.balanced_accuracy)
    rank, own_rank = found.rank_of(rival), found.rank_of(baseline)
    lead = f"Rank {rank} leads {name} (rank {own_rank}) by {points:.1f} points"
    if chosen is baseline:
        return f"{lead}, which may be chance, so keep {name}."
    return f"{lead}, which is beyond the noise."


def _train_line(found: Evaluation, source: Path | None, chosen: dict[str, Any]) -> str:
    """Return the command that trains the recommended trial on the same samples."""
    from gputex.learning.data.dataset import Dataset

    trial = found.recommended
    wanted = {name: value for name, value in chosen.items() if name not in _NOT_FOR_TRAIN}
    if isinstance(found.data, Dataset):  # the tile may have been chosen for the splits
        wanted["tile"] = found.data.tile
    wanted["features"] = None if trial.recipe.is_default else trial.features
    wanted["classifier"] = None if trial.classifier == "kernel" else trial.classifier
    wanted["seed"] = chosen["seed"] or None
    words = options.as_words(wanted)
    if source is not None:
        path = click.format_filename(source)
        words.insert(0, f"./{path}" if path.startswith("-") else path)
    return shlex.join(["gputex", "train", *words, "-o", "model.gputex"])
