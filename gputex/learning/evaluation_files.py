"""An evaluation as files: a ranking, held-out predictions, a confusion matrix and the mistakes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gputex.files.paths import PathLike
from gputex.files.write.ownership import claim
from gputex.files.write.table_writer import write_table
from gputex.learning.data.dataset import Dataset
from gputex.learning.evaluation import Evaluation, Trial
from gputex.plotting.evaluation import ORIGIN, Mistake, draw_confusion, draw_mistakes

_MISTAKES_SHOWN = 48
_SAMPLE_KEYS = ("path", "page", "y", "x", "mask", "object", "roi", "group", "label")
_RANKING = "ranking.csv"
FILES = (
    _RANKING,
    "predictions.csv",
    "confusion.csv",
    "confusion.png",
    "misclassified.csv",
    "misclassified.png",
)


def claim_folder(path: PathLike, overwrite: bool, inputs: Sequence[PathLike | None]) -> Path:
    """Return the folder, if an evaluation would replace only earlier ones in it, unedited."""
    folder = Path(path).expanduser()
    for name in FILES:
        claim(folder / name, ORIGIN, overwrite, inputs)
    return folder


def save_evaluation(evaluation: Evaluation, folder: Path, seed: int) -> None:
    """Write ``FILES``. All but the ranking are about the recommended trial."""
    data, trials, chosen = evaluation.data, evaluation.trials, evaluation.recommended
    matrix = pa.table([data.classes, *chosen.confusion.T], ["true \\ predicted", *data.classes])
    write_table(matrix, folder / "confusion.csv", ORIGIN)
    draw_confusion(folder / "confusion.png", chosen.confusion, data.classes)

    verdicts = {
        **{key: data.keys[key] for key in _SAMPLE_KEYS if data.has(key)},
        "predicted": pa.array(data.classes).take(chosen.predicted),
        "confidence": chosen.confidence,
    }
    chances = {f"p_{name}": chosen.probabilities[:, k] for k, name in enumerate(data.classes)}
    predictions = pa.table(verdicts | {"fold": chosen.tested_in + 1} | chances)
    write_table(predictions, folder / "predictions.csv", ORIGIN)

    wrong = np.flatnonzero(~chosen.is_right)
    wrong = wrong[np.argsort(-chosen.confidence[wrong], kind="stable")]
    write_table(pa.table(verdicts).take(wrong), folder / "misclassified.csv", ORIGIN)
    if isinstance(data, Dataset):
        shown = wrong[:_MISTAKES_SHOWN]
        title = f"{len(wrong):,} of {len(data):,} samples were misclassified (true → predicted)"
        if len(wrong) > len(shown):
            title += f"; these are the {len(shown)} most confident"
        draw_mistakes(
            folder / "misclassified.png", title, len(shown), _mistakes(data, chosen, shown)
        )
    else:  # a table has no pixels, and an earlier sheet would mislead
        (folder / "misclassified.png").unlink(missing_ok=True)

    ranking: dict[str, Any] = {
        "rank": range(1, len(trials) + 1),
        "features": [trial.features for trial in trials],
        "classifier": [trial.classifier for trial in trials],
        "balanced_accuracy": [trial.balanced_accuracy for trial in trials],
        "accuracy": [trial.accuracy for trial in trials],
        "worst_fold": [min(trial.fold_accuracies) for trial in trials],
        "best_fold": [max(trial.fold_accuracies) for trial in trials],
        "recommended": [trial is chosen for trial in trials],
    }
    if chosen.auc is not None:
        ranking["auc"] = [trial.auc for trial in trials]
    settings = {
        "tile": data.tile,
        "channels": data.columns.channels,
        "gray_ranges": data.ranges.ends or None,
        "zeros": data.ranges.zeros or None,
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
            lines = [*details[:-2], "; ".join(details[-2:])]
            true, predicted = data.classes[data.labels[row]], data.classes[trial.predicted[row]]
            image = data.names[data.images[row]]
            yield Mistake(rank_of[row], tile, true, predicted, image, lines)
