"""Cross-validation of features and classifiers on class folders: ``gputex evaluate``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from gputex.backends.threads import spread
from gputex.files.find import PathLike
from gputex.learning.dataset import Dataset, load_splittable
from gputex.learning.discriminant import fit_discriminants
from gputex.learning.layout import read_layout
from gputex.learning.recipe import default_features, histogram_parts, in_reserve
from gputex.learning.splits import Split
from gputex.learning.subspace import METHODS, check_method, one_thread
from gputex.machine import cpu_count
from gputex.texture.vectors import Feature, Features, format_features, parse_features, width

RIVALS = ("oltp,ulbpm", "ulbp,ulbp:radius=2,ulbp:radius=4", "gray:levels=16,glcm:levels=32")
"""Quick features that lean on what the default avoids: contrast, orientation and brightness."""


@dataclass
class Trial:
    """What one pair of features and classifier said of each sample while it was held out."""

    features: str
    classifier: str
    predicted: np.ndarray
    confidence: np.ndarray
    confusion: np.ndarray
    """``(true class, predicted class)`` counts."""
    fold_accuracies: list[float]

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean over classes, which a large class cannot carry."""
        return float((self.confusion.diagonal() / self.confusion.sum(axis=1)).mean())


@dataclass
class Evaluation:
    data: Dataset
    trials: list[Trial]
    """The best first, by balanced accuracy. Ties keep the order given."""
    folds: int
    default: str
    """The features that ``train`` would choose."""


def evaluate(
    folder: PathLike,
    features: Sequence[Features] = (),
    classifiers: Sequence[str] = (),
    *,
    tile: int | None = None,
    folds: int = 5,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Try each set of features with each classifier, on the same splits of ``folder/class/image``.

    ``options`` are those of ``extract``. If a class has one image, a tile is chosen to split it.
    """
    methods = list(dict.fromkeys(classifiers or METHODS))
    for method in methods:
        check_method(method)
    layout = read_layout(folder)

    def sets_for(tile: int | None) -> list[str]:
        chosen = features or (default_features(tile or layout.side), *RIVALS)
        return list(dict.fromkeys(map(format_features, chosen)))

    def joined(tile: int | None) -> list[Feature]:
        return list(dict.fromkeys(each for text in sets_for(tile) for each in parse_features(text)))

    data = load_splittable(layout, joined, tile, **options)
    sets, every = sets_for(data.tile), joined(data.tile)
    splits, trials = data.splits(folds, seed), []
    hide = None if options.get("progress") else True
    with tqdm(total=len(sets) * len(splits), unit=" folds", leave=False, disable=hide) as bar:
        for text in sets:
            values = data.values[:, _columns(every, text)]
            trials += _try(data, values, text, methods, splits, seed, bar)
    trials.sort(key=lambda trial: -round(trial.balanced_accuracy, 12))
    return Evaluation(data, trials, len(splits), default_features(data.tile or layout.side))


def _columns(every: list[Feature], features: str) -> np.ndarray | slice:
    """A slice if they lie together, as the first set's do, so that they are not copied."""
    starts = dict(zip(every, np.cumsum([0, *map(width, every)]), strict=False))
    columns = np.concatenate([starts[f] + np.arange(width(f)) for f in parse_features(features)])
    return slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else columns


def _try(
    data: Dataset,
    values: np.ndarray,
    features: str,
    methods: list[str],
    splits: list[Split],
    seed: int,
    bar: Any,
) -> list[Trial]:
    """Everything, the tuning too, is learnt afresh from the training side of each split."""
    parts, reserve, count = histogram_parts(features), in_reserve(features), len(data.classes)
    chances, origins = np.empty((len(methods), len(data), count)), data.origins

    def run(split: Split) -> None:
        models = fit_discriminants(values, origins, parts, methods, seed, split.train, reserve)
        chances[:, split.test] = [model.probabilities(values, split.test) for model in models]

    with one_thread():
        for _ in spread(run, splits, cpu_count(), "folds"):
            bar.update()
    trials = []
    for method, held in zip(methods, chances, strict=True):
        predicted = held.argmax(axis=1)
        confusion = np.bincount(data.labels * count + predicted, minlength=count**2)
        by_fold = [float((predicted == data.labels)[test].mean()) for _, test in splits]
        trials.append(
            Trial(
                features, method, predicted, held.max(axis=1), confusion.reshape(count, -1), by_fold
            )
        )
    return trials
