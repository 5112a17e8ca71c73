"""The ULBPM paper's protocol on any tiles: four classifiers, in folds, on each direction apart."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from gputex.descriptors import Feature
from gputex.descriptors.cooccurrence import Haralick
from gputex.experiments import figures, timing
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import (
    AVERAGE,
    ERRORS,
    Key,
    Table,
    balanced,
    class_means,
    with_average,
)
from gputex.experiments.methods import describe, fits
from gputex.experiments.samples import Samples
from gputex.experiments.sweeps import Scorer, Sweep, by_axis, changed, run_sweeps
from gputex.experiments.ulbpm.paper import APART, CLASSIFIERS, JOINED, MEASURES, METHODS, RATE
from gputex.experiments.ulbpm.stand_ins import stand_in, weka_errors
from gputex.learning.classify.splits import Split

DIRECTIONS = 4

Classify: TypeAlias = Callable[[str, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A classifier's name, training rows, their classes and test rows, to probabilities."""


def with_directions(feature: Feature) -> Feature:
    """Return a Haralick feature with its four directions apart, and any other as it is."""
    if isinstance(feature, Haralick) and not getattr(feature, "merge", False):
        return replace(feature, average=False)
    return feature


@dataclass(frozen=True)
class Experiment:
    samples: Samples
    splits: Sequence[Split]
    units: np.ndarray
    """For each tile, the number of what it is held out with, such as its quadrant."""
    methods: Mapping[str, Feature]
    device: str

    def rows(self, method: str, tiles: np.ndarray) -> np.ndarray:
        """Return ``(tiles, directions, columns)``, with one direction if the method has none."""
        feature = self.methods[method]
        values = describe(tiles, feature, self.device)
        if not isinstance(feature, Haralick) or feature.average:
            return values[:, None]
        by_distance = values.reshape(len(tiles), -1, DIRECTIONS, len(feature.statistics))
        return by_distance.swapaxes(1, 2).reshape(len(tiles), DIRECTIONS, -1)

    def probabilities(self, classify: Classify, workers: int) -> dict[Key, list[np.ndarray]]:
        """Return each fold's ``(directions, tested tiles, classes)`` probabilities.

        The keys are the way to take the directions, the method and the classifier.
        """
        sets: dict[Key, np.ndarray] = {}
        for method in self.methods:
            values = sets[APART, method] = self.rows(method, self.samples.pictures)
            if values.shape[1] > 1:
                sets[JOINED, method] = values.reshape(len(values), 1, -1)

        def fold(job: tuple[Key, str, Split]) -> np.ndarray:
            key, name, (train, test) = job
            labels, apart = self.samples.labels[train], sets[key].swapaxes(0, 1)
            return np.array([classify(name, rows[train], labels, rows[test]) for rows in apart])

        jobs = list(product(sets, CLASSIFIERS, self.splits))
        found: dict[Key, list[np.ndarray]] = {}
        with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
            done = tqdm(
                pool.map(fold, jobs), total=len(jobs), unit="fit", leave=False, disable=None
            )
            for (key, name, _), each in zip(jobs, done, strict=True):
                found.setdefault((*key, name), []).append(each)
        for method, name in product(self.methods, CLASSIFIERS):
            found.setdefault((JOINED, method, name), found[APART, method, name])
        return found

    def tables(
        self, found: Mapping[Key, list[np.ndarray]], source: str
    ) -> Iterator[Table | Picture]:
        """Tables 1 to 4 and Figs. 3 to 6, from the probabilities that ``source`` gave."""
        averages = Table(
            "averages",
            f"Averages over textures and classifiers, with {source}",
            "“Apart” classifies each of the four directions alone and averages the results, as the "
            "paper does. “Joined” gives the classifier all four at once. A method with no "
            "directions, such as TS, is the same in both.",
            ("directions", "method", "measure"),
        )
        classifiers = Table(
            "classifiers",
            "Averages over textures, by classifier",
            f"With {source}.",
            ("directions", "method", "classifier", "measure"),
        )
        by_texture = {method: self._table_by_texture(method, source) for method in self.methods}
        names = [*self.samples.classes, AVERAGE]
        for row in product((APART, JOINED), self.methods):
            for fold, (_, test) in enumerate(self.splits):
                truth, units = self.samples.labels[test], self.units[test]
                outcomes = [_outcome(found[*row, name][fold], truth) for name in CLASSIFIERS]
                for name, (right, measures) in zip(CLASSIFIERS, outcomes, strict=True):
                    classifiers.add_scores((*row, name, RATE), right, units)
                    classifiers.add(measures.mean(axis=0)[1:], *zip(row), [name], ERRORS)
                right, measures = map(np.array, zip(*outcomes, strict=True))
                averages.add_scores((*row, RATE), right.mean(axis=0), units)
                averages.add(measures.mean(axis=(0, 1))[1:], *zip(row), ERRORS)
                if row[0] == APART:
                    values = with_average(measures.swapaxes(0, 1))
                    by_texture[row[1]].add(values, names, CLASSIFIERS, MEASURES)

        yield averages
        titles = ("Classification rate", "Mean absolute error", "Root mean squared error")
        for number, (title, measure) in enumerate(zip(titles, MEASURES, strict=True), 4):
            shown = {"directions": APART, "measure": measure}
            draw = figures.bars(classifiers, "classifier", "method", measure, **shown)
            yield Picture(f"fig{number}", f"{title}, with {source}", draw)
        yield classifiers
        yield from by_texture.values()

    def sweeps(self, readings: Sequence[str], seed: int) -> Iterator[Table | Picture]:
        """The sweeps of ``robustness``, with the paper's best classifier."""
        rng, labels = np.random.default_rng(seed), self.samples.labels

        def measure(sweep: Sweep) -> dict[Key, np.ndarray]:
            stacks = [changed(self.samples.pictures, c, rng) for c in sweep.strengths.values()]
            values = {
                method: np.array([self.rows(method, stack) for stack in stacks])
                for method, feature in self.methods.items()
                if fits(feature, stacks[0].shape[-1])
            }
            return {
                (reading, method): own if reading == APART else own.mean(axis=2, keepdims=True)
                for reading, (method, own) in product(readings, values.items())
            }

        def fit(row: Key, values: np.ndarray, train: np.ndarray) -> Scorer:
            sizes = values.shape[-1], len(self.samples.classes)
            apart = values[train].swapaxes(0, 1)
            models = [stand_in("IBk", *sizes).fit(rows, labels[train]) for rows in apart]

            def score(tested: np.ndarray, truth: np.ndarray) -> np.ndarray:
                named = [model.predict(tested[:, k]) for k, model in enumerate(models)]
                return balanced(100 * np.mean(np.equal(named, truth), axis=0), truth)

            return score

        keys = ("directions", "method")
        with threadpool_limits(1):
            tables = list(run_sweeps(keys, measure, fit, self.splits, labels, self.units))
        for table in tables:
            table.readings = {"directions": readings}
            table.method += (
                " The stand-in for IBk learns from unchanged tiles. It takes each direction apart, "
                "or the mean of the four directions' features."
            )
        title = "Accuracy under rotation, equalisation and noise"
        yield Picture("curves", title, figures.curves(by_axis(tables)))
        yield from tables

    def speed(self) -> Table:
        """The paper's remarks on the cost of large matrices."""
        timed = timing.some_of(self.samples.pictures)
        calls: dict[Key, Callable[[], object]] = {
            (method, "features"): partial(self.rows, method, timed) for method in self.methods
        }
        side = self.samples.side
        how = f"{len(timed)} tiles of {side}×{side} in one call, with all four directions."
        return timing.speed_table(calls, len(timed), how, self.device)

    def _table_by_texture(self, method: str, source: str) -> Table:
        number = list(self.methods).index(method) + 1
        return Table(
            f"table{number}" if method in METHODS else f"feature{number - len(METHODS)}",
            f"{method} by texture and classifier",
            "The rate is the share of a texture's test tiles that were named rightly, and the "
            f"errors are taken over those tiles, directions apart. With {source}.",
            ("texture", "classifier", "measure"),
            folded=self.samples.origins is not None,
        )


def _outcome(probabilities: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each tile's score in %, and ``(textures, measures)``, as means over directions."""
    right = 100 * np.mean(probabilities.argmax(axis=2) == truth, axis=0)
    errors = [
        [weka_errors(each[truth == label], truth[truth == label]) for each in probabilities]
        for label in np.unique(truth)
    ]
    return balanced(right, truth), np.column_stack([class_means(right, truth), np.mean(errors, 1)])
