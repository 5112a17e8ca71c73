"""A table of repeated measurements, each beside the value that the paper printed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from gputex.experiments.paired import Lead

Key: TypeAlias = tuple[str, ...]
AVERAGE = "average"
ERRORS = ("MAE", "RMSE")


class Scores(NamedTuple):
    """The outcome of one repeat, sample by sample. The mean of ``values`` is the cell's value."""

    values: np.ndarray
    units: np.ndarray
    """For each sample, the number of the independent unit that it is in, such as its image."""


class Comparison(NamedTuple):
    """What a paired test made of a cell that holds a lead."""

    lead: Lead
    adjusted_p: float
    outcome: str


def cells(values: ArrayLike, *axes: Iterable[object]) -> dict[Key, float]:
    """The array's values by their labels, given a list of labels for each axis."""
    keys = product(*([str(label) for label in axis] for axis in axes))
    return dict(zip(keys, np.ravel(values).tolist(), strict=True))


def with_average(values: ArrayLike, axis: int = 0) -> np.ndarray:
    """The array with its mean along an axis added at the end of that axis."""
    array = np.asarray(values)
    return np.append(array, array.mean(axis, keepdims=True), axis)


def spread(runs: ArrayLike) -> float | None:
    """The standard deviation over repeats, or None for a value measured once."""
    return float(np.std(np.asarray(runs), ddof=1)) if np.size(runs) > 1 else None


def class_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each class's values. Every class must have some."""
    return np.bincount(labels, values) / np.bincount(labels)


def balanced(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the values, weighted so that their mean counts every class alike."""
    counts = np.bincount(labels)
    return values * (counts.mean() / counts)[labels]


@dataclass
class Table:
    """Cells named by a label for each of ``keys``. On a page, the last key runs across."""

    name: str
    title: str
    method: str
    keys: Sequence[str]
    folded: bool = False
    """Whether the report shows it only on request."""
    readings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The keys whose labels are ways to read the paper, with the labels that were asked for."""
    comparable: bool = True
    """Whether it was measured on all the textures that the paper used."""
    lacking: frozenset[str] = frozenset()
    """The readings for which some of the paper's textures were missing."""
    runs: dict[Key, list[float]] = field(default_factory=dict)
    paper: dict[Key, float] = field(default_factory=dict)
    scores: dict[Key, list[Scores]] = field(default_factory=dict, compare=False, repr=False)
    comparisons: dict[Key, Comparison] = field(default_factory=dict)

    def add(self, values: ArrayLike, *axes: Iterable[object]) -> None:
        """Record one repeat of the cells that the axes' labels name."""
        for key, value in cells(values, *axes).items():
            self.runs.setdefault(key, []).append(value)

    def add_scores(self, key: Key, values: np.ndarray, units: np.ndarray) -> None:
        """Record one repeat of a cell from each test sample's score, which a paired test needs."""
        self.runs.setdefault(key, []).append(float(values.mean()))
        self.scores.setdefault(key, []).append(Scores(values, units))

    def labels(self, key: str) -> list[str]:
        """The labels of one key, in order."""
        place = self.keys.index(key)
        return list(dict.fromkeys(cell[place] for cell in self.runs))

    def key(self, **labels: str) -> Key:
        """Return the key of the cell that has these labels."""
        return tuple(labels[key] for key in self.keys)

    def measured(self, **labels: str) -> np.ndarray:
        """One cell's value in each repeat."""
        return np.array(self.runs[self.key(**labels)])

    def by_unit(self, key: Key) -> np.ndarray:
        """Return a value for each independent unit, such that their mean is the cell's.

        A unit's value sums its samples over all the repeats, so a sample that is tested again adds
        no evidence. If no samples were recorded, the units are the repeats.
        """
        if key not in self.scores:
            return np.array(self.runs[key])
        repeats = self.scores[key]
        shares = np.concatenate([each.values / len(each.values) for each in repeats])
        _, units = np.unique(np.concatenate([each.units for each in repeats]), return_inverse=True)
        totals = np.bincount(units, shares)
        return totals * len(totals) / len(repeats)

    def printed(self, **labels: str) -> float | None:
        """The paper's value for one cell, if it has one."""
        return self.paper.get(self.key(**labels))

    def set_printed(self, printed: Mapping[Key, float]) -> None:
        """Put the paper's values, whose keys name no reading, beside the cells of every reading."""
        for cell in self.runs if self.comparable else ():
            labels = dict(zip(self.keys, cell, strict=True))
            reading = {labels.pop(key) for key in self.readings}
            value = printed.get(tuple(labels.values()))
            if value is not None and not reading & self.lacking:
                self.paper[cell] = value

    def where(self, **labels: str) -> Self:
        """Return the cells that have these labels, as a table without those keys."""
        fixed = {place: labels[key] for place, key in enumerate(self.keys) if key in labels}

        def chosen(by_cell: dict[Key, Any]) -> dict[Key, Any]:
            return {
                tuple(label for place, label in enumerate(cell) if place not in fixed): value
                for cell, value in by_cell.items()
                if all(cell[place] == label for place, label in fixed.items())
            }

        return replace(
            self,
            keys=[key for key in self.keys if key not in labels],
            readings={key: own for key, own in self.readings.items() if key not in labels},
            comparable=self.comparable and not self.lacking & set(fixed.values()),
            runs=chosen(self.runs),
            paper=chosen(self.paper),
            scores=chosen(self.scores),
            comparisons=chosen(self.comparisons),
        )

    def to_arrow(self) -> pa.Table:
        """A row for each cell: its labels, then ``measured``, ``sd``, ``repeats`` and ``paper``.

        A table of leads ends with ``low``, ``high``, ``p``, ``adjusted_p`` and ``outcome``.
        """
        runs = self.runs.values()
        columns = {
            key: pa.array([cell[i] for cell in self.runs]) for i, key in enumerate(self.keys)
        }
        columns["measured"] = pa.array([np.mean(values) for values in runs], pa.float64())
        columns["sd"] = pa.array([spread(values) for values in runs], pa.float64())
        columns["repeats"] = pa.array([len(values) for values in runs])
        if self.paper:
            columns["paper"] = pa.array([self.paper.get(cell) for cell in self.runs], pa.float64())
        if self.comparisons:
            leads, adjusted, outcomes = zip(*map(self.comparisons.get, self.runs), strict=True)
            for name in ("low", "high", "p"):
                columns[name] = pa.array([getattr(lead, name) for lead in leads])
            columns |= {"adjusted_p": pa.array(adjusted), "outcome": pa.array(outcomes)}
        return pa.table(columns)


def rounded(value: float, labels: Iterable[str] = ()) -> str:
    """A cell's value as the report shows it: errors lie below 1, and so need more digits."""
    return f"{value:.3f}" if set(labels) & set(ERRORS) else f"{value:.1f}"
