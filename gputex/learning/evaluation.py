"""Cross-validation of features and classifiers on class folders: ``gputex evaluate``."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from gputex.backends.threads import spread
from gputex.core.machine import cpu_count
from gputex.descriptors import OF_RESPONSES, Features, FeatureSet
from gputex.descriptors.columns import Columns
from gputex.files.paths import PathLike
from gputex.learning.classify.comparison import area_under_roc, clear_gains
from gputex.learning.classify.discriminant import METHODS, check_method
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.splits import Split
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.common.executor import one_thread
from gputex.learning.data.dataset import Dataset, load_dataset, load_splittable
from gputex.learning.data.labelled import open_labelled
from gputex.learning.data.samples import Samples
from gputex.learning.data.stored import is_table, load_table, training_set_of
from gputex.pipeline.options import Options

RIVALS = ("oltp,ulbpm", "ulbp,ulbp:radius=2,ulbp:radius=4", "gray:levels=16,glcm:levels=32")
"""Quick features that lean on what the default avoids: contrast, orientation and brightness."""
VOLUME_RIVALS = ("oltp,ulbpm", "gray:levels=16,glcm:levels=32", "ibsi:levels=32")
_MOST_NEIGHBOURS = 50_000  # past this, the nearest sample is tried only if it is asked for
_MOST_ALONE = 4


@dataclass(eq=False)
class Trial:
    """What one pair of features and classifier said of each sample while it was held out."""

    recipe: Recipe
    classifier: str
    labels: np.ndarray
    probabilities: np.ndarray
    """``(samples, classes)``."""
    tested_in: np.ndarray
    """The fold that held each sample out, from 0."""

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @cached_property
    def is_right(self) -> np.ndarray:
        return self.predicted == self.labels

    @cached_property
    def confusion(self) -> np.ndarray:
        """``(true class, predicted class)`` counts."""
        count = self.probabilities.shape[1]
        pairs = self.labels * count + self.predicted
        return np.bincount(pairs, minlength=count**2).reshape(count, count)

    @property
    def fold_accuracies(self) -> list[float]:
        return (np.bincount(self.tested_in, self.is_right) / np.bincount(self.tested_in)).tolist()

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve of all the folds together, if there are two classes."""
        if self.probabilities.shape[1] != 2:
            return None
        return area_under_roc(self.probabilities[:, 1], self.labels == 1)

    @property
    def features(self) -> str:
        return str(self.recipe.features)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean over classes, which a large class cannot carry."""
        return float((self.confusion.diagonal() / self.confusion.sum(axis=1)).mean())


@dataclass
class Evaluation:
    data: Samples
    trials: list[Trial]
    """The best first, by balanced accuracy. Ties keep the order given."""
    folds: int
    baseline: Trial
    """The default recipe or the first features given, with the first classifier."""

    @cached_property
    def recommended(self) -> Trial:
        """The best of the trials that beat the baseline beyond the noise, or else the baseline."""
        labels, origins = self.data.labels, self.data.origins
        # An image that is split by region is a unit in each fold.
        _, units = np.unique(
            origins.units * self.folds + self.baseline.tested_in, return_inverse=True
        )
        weights = 1 / np.bincount(labels)[labels]  # as in the balanced accuracy
        right = np.array([np.bincount(units, weights * trial.is_right) for trial in self.trials])
        is_better = clear_gains(right - right[self.trials.index(self.baseline)])
        return self.trials[is_better.argmax()] if is_better.any() else self.baseline

    def rank_of(self, trial: Trial) -> int:
        return self.trials.index(trial) + 1


def evaluate(
    source: PathLike | None = None,
    features: Sequence[Features] = (),
    classifiers: Sequence[str] = (),
    *,
    folds: int = 5,
    seed: int = 0,
    progress: bool = False,
    **options: Any,
) -> Evaluation:
    """Try each set of features with each classifier, on the same splits.

    ``source`` is a folder of images, with the ``options`` of ``extract``; or a table that that
    wrote; or None, with a ``manifest``. If a class has one image, a tile is chosen to split it.
    While a column could be the group, ``group`` must name one or be ``"none"``.
    """
    features = [features] if isinstance(features, str) else features
    classifiers = [classifiers] if isinstance(classifiers, str) else classifiers
    for method in classifiers:
        check_method(method)
    if source is not None and is_table(source):
        data, training_sets = _of_table(source, features, options)
    else:
        data, training_sets = _of_images(source, features, seed, progress=progress, **options)
    usual = [method for method in METHODS if method != "nearest" or len(data) <= _MOST_NEIGHBOURS]
    methods = list(dict.fromkeys(classifiers or usual))
    splits, trials = data.splits(folds, seed), []
    hide = None if progress else True
    with tqdm(
        total=len(training_sets) * len(splits), unit=" folds", leave=False, disable=hide
    ) as bar:
        for training_set in training_sets:
            trials += _try(data, training_set, methods, splits, seed, bar)
    ranked = sorted(trials, key=lambda trial: -round(trial.balanced_accuracy, 12))
    return Evaluation(data, ranked, len(splits), trials[0])


def _of_images(
    folder: PathLike | None,
    features: Sequence[Features],
    seed: int,
    tile: int | None = None,
    **options: Any,
) -> tuple[Samples, list[TrainingSet]]:
    def recipes_for(tile: int | None) -> list[Recipe]:
        if features or options.get("filter") is not None:
            return _recipes(features or [OF_RESPONSES], labelled.plan.options)
        rivals = _recipes(VOLUME_RIVALS if ndim == 3 else RIVALS, labelled.plan.options)
        # No one grey range suits 8-bit and deeper images.
        rivals = [r for r in rivals if not (labelled.mixes_depths and r.features.lacks_range())]
        return [Recipe.of(None, labelled.sample_side(tile), labelled.is_colour, ndim), *rivals]

    def load(tile: int | None) -> Dataset:
        recipes = recipes_for(tile)
        joined = FeatureSet(dict.fromkeys(f for recipe in recipes for f in recipe.features))
        return load_dataset(labelled, joined, tile, extra=recipes[0].tints)

    def training_set(recipe: Recipe) -> TrainingSet:
        columns = recipe.among(Columns(data.columns[: len(labelled.channels)]))
        values = data.values_in(columns)
        return TrainingSet.with_copies(recipe, columns, values, data.origins, data, seed)

    with open_labelled(folder, needs_group=True, **options) as labelled:
        ndim = labelled.reading.ndim
        data = load_splittable(labelled, load, tile)
        return data, list(map(training_set, recipes_for(data.tile)))


def _of_table(
    path: PathLike, features: Sequence[Features], options: dict[str, Any]
) -> tuple[Samples, list[TrainingSet]]:
    """Return a table's samples, and a training set for each set of features.

    By default, all the table's features are tried together, and a few also each alone.
    """
    data = load_table(path, needs_group=True, **options)
    held = data.columns[0].features.unfiltered
    usual: list[Features] = [held, *held] if len(held) <= _MOST_ALONE else [held]
    return data, [
        training_set_of(data, each) for each in _recipes(features or usual, data.plan.options)
    ]


def _recipes(features: Sequence[Features], options: Options) -> list[Recipe]:
    ndim, filters = options.reading.ndim, options.filter
    return list(dict.fromkeys(Recipe.of(each, ndim=ndim, filter=filters) for each in features))


def _try(
    data: Samples,
    training_set: TrainingSet,
    methods: list[str],
    splits: list[Split],
    seed: int,
    bar: Any,
) -> list[Trial]:
    """Return a trial of each method. Even its tuning is learnt afresh in each split."""
    chances = np.empty((len(methods), len(data), len(data.classes)))

    def run(split: Split) -> None:
        models = training_set.fit(methods, seed, split.train)
        chances[:, split.test] = [model.probabilities(training_set, split.test) for model in models]

    with one_thread():
        for _ in spread(run, splits, cpu_count(), "folds"):
            bar.update()
    tested_in = np.empty(len(data), int)
    for fold, split in enumerate(splits):
        tested_in[split.test] = fold
    return [
        Trial(training_set.recipe, method, data.labels, held, tested_in)
        for method, held in zip(methods, chances, strict=True)
    ]
