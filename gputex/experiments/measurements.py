"""A table of repeated measurements, each beside the value that the paper printed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

Key: TypeAlias = tuple[str, ...]
AVERAGE = "average"
ERRORS = ("MAE", "RMSE")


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


@dataclass
class Table:
    """Cells named by a label for each of ``keys``. On a page, the last key runs across."""

    name: str
    title: str
    method: str
    keys: Sequence[str]
    folded: bool = False
    """Whether the report shows it only on request."""
    comparable: bool = True
    """Whether it was measured on all the textures that the paper used."""
    runs: dict[Key, list[float]] = field(default_factory=dict)
    paper: dict[Key, float] = field(default_factory=dict)

    def add(self, values: ArrayLike, *axes: Iterable[object]) -> None:
        """Record one repeat of the cells that the axes' labels name."""
        for key, value in cells(values, *axes).items():
            self.runs.setdefault(key, []).append(value)

    def labels(self, key: str) -> list[str]:
        """The labels of one key, in order."""
        return list(dict.fromkeys(cell[self.keys.index(key)] for cell in self.runs))

    def measured(self, **labels: str) -> np.ndarray:
        """One cell's value in each repeat."""
        return np.array(self.runs[self._key(labels)])

    def printed(self, **labels: str) -> float | None:
        """The paper's value for one cell, if it has one."""
        return self.paper.get(self._key(labels))

    def to_arrow(self) -> pa.Table:
        """A row for each cell: its labels, then ``measured``, ``sd``, ``repeats`` and ``paper``."""
        runs = self.runs.values()
        columns = {
            key: pa.array([cell[i] for cell in self.runs]) for i, key in enumerate(self.keys)
        }
        columns["measured"] = pa.array([np.mean(values) for values in runs], pa.float64())
        columns["sd"] = pa.array([spread(values) for values in runs], pa.float64())
        columns["repeats"] = pa.array([len(values) for values in runs])
        if self.paper:
            columns["paper"] = pa.array([self.paper.get(cell) for cell in self.runs], pa.float64())
        return pa.table(columns)

    def _key(self, labels: dict[str, str]) -> Key:
        return tuple(labels[key] for key in self.keys)


def rounded(value: float, labels: Iterable[str] = ()) -> str:
    """A cell's value as the report shows it: errors lie below 1, and so need more digits."""
    return f"{value:.3f}" if set(labels) & set(ERRORS) else f"{value:.1f}"
