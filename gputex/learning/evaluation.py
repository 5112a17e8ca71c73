"""Cross-validation of features and classifiers on class folders: ``gputex evaluate``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from gputex.backends.threads import spread
from gputex.descriptors import Features, FeatureSet
from gputex.files.paths import PathLike
from gputex.learning.classify.discriminant import METHODS, check_method, one_thread
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.recipe import Recipe
from gputex.learning.data.dataset import Dataset, load_splittable
from gputex.learning.data.layout import open_layout
from gputex.learning.data.splits import Split
from gputex.machine import cpu_count

RIVALS = ("oltp,ulbpm", "ulbp,ulbp:radius=2,ulbp:radius=4", "gray:levels=16,glcm:levels=32")
"""Quick features that lean on what the default avoids: contrast, orientation and brightness."""


@dataclass
class Trial:
    """What one pair of features and classifier said of each sample while it was held out."""

    recipe: Recipe
    classifier: str
    predicted: np.ndarray
    confidence: np.ndarray
    confusion: np.ndarray
    """``(true class, predicted class)`` counts."""
    fold_accuracies: list[float]

    @property
    def features(self) -> str:
        return str(self.recipe.features)

    @property
    def is_default(self) -> bool:
        """Whether these are the features that ``train`` would choose."""
        return bool(self.recipe.fallback)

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

    def recipes_for(tile: int | None) -> list[Recipe]:
        if features:
            return list(dict.fromkeys(map(Recipe.of, features)))
        rivals = [Recipe.of(text) for text in RIVALS]
        # No one grey range suits 8-bit and deeper images.
        rivals = [r for r in rivals if not (layout.mixes_depths and r.features.lacks_range())]
        return [Recipe.of(None, tile or layout.side), *rivals]

    def joined(tile: int | None) -> FeatureSet:
        return FeatureSet(dict.fromkeys(f for recipe in recipes_for(tile) for f in recipe.features))

    with open_layout(folder, **options) as layout:
        data = load_splittable(layout, joined, tile)
    recipes, splits, trials = recipes_for(data.tile), data.splits(folds, seed), []
    hide = None if options.get("progress") else True
    with tqdm(total=len(recipes) * len(splits), unit=" folds", leave=False, disable=hide) as bar:
        for recipe in recipes:
            trials += _try(data, recipe, methods, splits, seed, bar)
    trials.sort(key=lambda trial: -round(trial.balanced_accuracy, 12))
    return Evaluation(data, trials, len(splits))


def _columns(every: FeatureSet, some: FeatureSet) -> np.ndarray | slice:
    """A slice if they lie together, as the first set's do, so that they are not copied."""
    starts = dict(zip(every, np.cumsum([0, *(each.width for each in every)]), strict=False))
    columns = np.concatenate([starts[each] + np.arange(each.width) for each in some])
    return slice(columns[0], columns[-1] + 1) if (np.diff(columns) == 1).all() else columns


def _try(
    data: Dataset,
    recipe: Recipe,
    methods: list[str],
    splits: list[Split],
    seed: int,
    bar: Any,
) -> list[Trial]:
    """Everything, the tuning too, is learnt afresh from the training side of each split."""
    values, count = data.values[:, _columns(data.features, recipe.features)], len(data.classes)
    chances, origins = np.empty((len(methods), len(data), count)), data.origins

    def run(split: Split) -> None:
        models = fit_discriminants(
            values, origins, recipe.histograms, methods, seed, split.train, recipe.is_fallback
        )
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
                recipe, method, predicted, held.max(axis=1), confusion.reshape(count, -1), by_fold
            )
        )
    return trials
