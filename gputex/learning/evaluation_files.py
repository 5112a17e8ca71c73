"""An evaluation as files: a ranked table, a confusion matrix and the misclassified samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from gputex.files.paths import PathLike
from gputex.files.write.ownership import claim
from gputex.files.write.table_writer import write_table
from gputex.learning.data.dataset import Dataset
from gputex.learning.evaluation import Evaluation
from gputex.plotting.evaluation import ORIGIN, draw_confusion, draw_mistakes

_RANKING = "ranking.csv"
FILES = (_RANKING, "confusion.csv", "confusion.png", "misclassified.csv", "misclassified.png")


def claim_folder(path: PathLike, overwrite: bool, inputs: Sequence[PathLike | None]) -> Path:
    """The folder, if an evaluation would replace nothing in it but earlier ones, unedited."""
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
    draw_confusion(folder / "confusion.png", evaluation)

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
        draw_mistakes(folder / "misclassified.png", data, best, wrong)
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
