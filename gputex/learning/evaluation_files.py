"""An evaluation as files: a ranked table, a confusion matrix and the misclassified samples."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from gputex.files.paths import PathLike
from gputex.files.write.ownership import claim
from gputex.files.write.table_writer import write_table
from gputex.learning.data.dataset import Dataset
from gputex.learning.evaluation import Evaluation, Trial
from gputex.plotting.evaluation import ORIGIN, Mistake, draw_confusion, draw_mistakes

_MISTAKES_SHOWN = 48
_RANKING = "ranking.csv"
FILES = (_RANKING, "confusion.csv", "confusion.png", "misclassified.csv", "misclassified.png")


def claim_folder(path: PathLike, overwrite: bool, inputs: Sequence[PathLike | None]) -> Path:
    """Return the folder, if an evaluation would replace only earlier ones in it, unedited."""
    folder = Path(path).expanduser()
    for name in FILES:
        claim(folder / name, ORIGIN, overwrite, inputs)
    return folder


def save_evaluation(evaluation: Evaluation, folder: Path, seed: int) -> None:
    """Write ``FILES``. All but the ranking are about the best trial."""
    data, trials = evaluation.data, evaluation.trials
    best = trials[0]
    matrix = pa.table([data.classes, *best.confusion.T], ["true \\ predicted", *data.classes])
    write_table(matrix, folder / "confusion.csv", ORIGIN)
    draw_confusion(folder / "confusion.png", best.confusion, data.classes)

    wrong = np.flatnonzero(best.predicted != data.labels)
    wrong = wrong[np.argsort(-best.confidence[wrong], kind="stable")]
    classes = pa.array(data.classes)
    mistakes = {
        "path": pa.array(data.names).take(data.images[wrong]),
        **dict(zip(("page", "y", "x"), data.places[wrong].T, strict=True)),
        **{key: data.keys[key].take(wrong) for key in ("object", "group") if data.has(key)},
        "label": classes.take(data.labels[wrong]),
        "predicted": classes.take(best.predicted[wrong]),
        "confidence": best.confidence[wrong],
    }
    write_table(pa.table(mistakes), folder / "misclassified.csv", ORIGIN)
    if isinstance(data, Dataset):
        shown = wrong[:_MISTAKES_SHOWN]
        title = f"{len(wrong):,} of {len(data):,} samples were misclassified (true → predicted)"
        if len(wrong) > len(shown):
            title += f"; these are the {len(shown)} most confident"
        draw_mistakes(folder / "misclassified.png", title, len(shown), _mistakes(data, best, shown))
    else:  # a table has no pixels, and an earlier sheet would mislead
        (folder / "misclassified.png").unlink(missing_ok=True)

    ranking = {
        "rank": range(1, len(trials) + 1),
        "features": [trial.features for trial in trials],
        "classifier": [trial.classifier for trial in trials],
        "balanced_accuracy": [trial.balanced_accuracy for trial in trials],
        "accuracy": [trial.accuracy for trial in trials],
        "worst_fold": [min(trial.fold_accuracies) for trial in trials],
        "best_fold": [max(trial.fold_accuracies) for trial in trials],
    }
    settings = {
        "tile": data.tile,
        "channels": data.columns.channels,
        "gray_ranges": data.report.gray_ranges or None,
        "folds": evaluation.folds,
        "seed": seed,
        "split_by_region": list(data.lone_images),
    }
    write_table(pa.table(ranking), folder / _RANKING, ORIGIN, settings=settings)


def _mistakes(data: Dataset, trial: Trial, shown: np.ndarray) -> Iterator[Mistake]:
    """Yield these samples, read again in their first channel."""
    if not len(shown):
        return
    rank_of = {row: rank for rank, row in enumerate(shown.tolist())}
    for rows, [tiles] in data.stacks(shown, data.columns.channels[:1]):
        for row, tile in zip(rows.tolist(), tiles.filled(), strict=True):
            details = []
            if data.tile:
                _, y, x = data.places[row]
                details.append(f"y {y}, x {x}")
            elif data.has("object"):  # without the empty margin
                ys, xs = np.nonzero(~np.isnan(tile))
                tile = tile[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]
            if data.has("object"):
                details.append(f"object {data.keys['object'][row]}")
            details.append(f"{trial.confidence[row]:.0%} sure")
            true, predicted = data.classes[data.labels[row]], data.classes[trial.predicted[row]]
            image = data.names[data.images[row]]
            yield Mistake(rank_of[row], tile, true, predicted, image, "; ".join(details))
