"""From a backend's sums to features, for NumPy and CuPy alike.

A formula's argument names say what it is made from: sums, or other formulas. So a request for a
few features tells a backend which sums it may leave out.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gputex.backends.cuda import fusion
from gputex.backends.sums import FinishedSums
from gputex.core.arrays import Array, join, namespace, on_gpu

Formulas = Mapping[str, Callable[..., Array]]
_ROUNDING = 1e-12  # an entropy below this is what rounding leaves of 0


class Steps:
    """The sums that some features need, and the steps from those to the features."""

    def __init__(self, names: Sequence[str], formulas: Formulas) -> None:
        self.names = names
        self.sums: set[str] = set()
        self._steps: dict[str, tuple[Callable[..., Array], list[str]]] = {}

        def need(name: str) -> None:
            if name not in formulas:
                self.sums.add(name)
            elif name not in self._steps:
                parts = list(inspect.signature(formulas[name]).parameters)
                for part in parts:
                    need(part)
                self._steps[name] = formulas[name], parts

        for name in names:
            need(name)

    def columns(self, sums: FinishedSums) -> list[Array]:
        """Each feature, in the shape of the sums; NaN where there is nothing to count."""
        values = dict(sums)
        for name, (formula, parts) in self._steps.items():
            values[name] = formula(*[values[part] for part in parts])
        return [values[name] for name in self.names]

    def inputs(self, sums: FinishedSums) -> FinishedSums:
        """Return the sums to hand to a card's formulas, in a fixed order."""
        if isinstance(sums, fusion.StackedSums):
            return sums
        return {name: sums[name] for name in sorted(self.sums)}

    def features(self, sums: FinishedSums) -> Array:
        """Return the features along a new last axis."""
        first = sums[min(self.sums)]
        if not on_gpu(first):
            out = np.empty((*first.shape, len(self.names)))
            for k, values in enumerate(self.columns(sums)):
                out[..., k] = values
            return out
        column = {name: sums[name].reshape(-1, 1) for name in self.sums}
        return evaluate([Section(self, column)]).reshape(*first.shape, -1)


class Section(NamedTuple):
    """Some columns of a result."""

    steps: Steps
    sums: FinishedSums
    """Each ``(tiles, matrices)``."""
    averaged: int = 1
    """So many matrices in turn give their mean, in which those that are empty are skipped."""


def evaluate(sections: Sequence[Section], out: Array | None = None) -> Array:
    """``(tiles, columns)``: each section's features, mean by mean. On a card, in one launch."""
    first = sections[0].sums
    if isinstance(first, fusion.StackedSums) or on_gpu(next(iter(first.values()))):
        return fusion.evaluate([(s.columns, s.inputs(sums), n) for s, sums, n in sections], out)
    found = []
    for steps, sums, averaged in sections:
        with np.errstate(invalid="ignore", over="ignore"):  # infinite pixels give NaN
            values = steps.features(sums)
        if averaged > 1:
            groups = values.reshape(len(values), -1, averaged, values.shape[2])
            values = mean_of_directions(groups[:, :, k] for k in range(averaged))
        found.append(values.reshape(len(values), -1))
    return join(found) if out is None else np.concatenate(found, axis=1, out=out)


def along_last_axis(formula: Callable[[np.ndarray], np.ndarray], values: Array, out: Array) -> None:
    """Fill ``(tiles, columns)`` with a formula of each row of ``(tiles, rows, length)`` values."""
    if not on_gpu(values):
        out[...] = formula(values).reshape(out.shape)
        return
    planes = namespace(values).ascontiguousarray(values.transpose(2, 0, 1))
    inputs = fusion.StackedSums(
        tuple(map(str, range(len(planes)))), planes.astype(float, copy=False)
    )
    fusion.evaluate([(fusion.of_a_row(formula), inputs, 1)], out)


def mean_of_directions(directions: Iterable[Array]) -> Array:
    """The mean of the directions' arrays, skipping directions that are empty (NaN)."""
    total: Array = None
    filled: Array = 0
    for array in directions:
        xp = namespace(array)
        empty = xp.isnan(array)
        if on_gpu(empty) or empty.any():  # on a card, asking would mean waiting for it
            array, filled = xp.where(empty, 0, array), filled + ~empty
        else:
            filled = filled + 1
        if total is None:
            total = array.copy()
        else:
            total += array
    total *= 1 / xp.where(filled > 0, filled, np.nan)
    return total


def or_nan(count: Array) -> Array:
    """A count to divide by: NaN in place of 0."""
    return namespace(count).where(count > 0, count, np.nan)


def entropy_of(logs: Array, total: Array) -> Array:
    """Return the entropy in bits, from Σ c log2 c and Σ c."""
    return snap(namespace(total).log2(total) - logs / total)


def snap(bits: Array) -> Array:
    return abs(bits) * (bits > _ROUNDING)


def ratio(top: Array, bottom: Array, if_zero: float) -> Array:
    xp = namespace(top)
    zero = bottom == 0
    return xp.where(zero, if_zero, top / xp.where(zero, 1, bottom))
