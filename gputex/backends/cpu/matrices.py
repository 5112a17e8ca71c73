"""Counting pairs of labels into co-occurrence matrices."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gputex.backends.cells import Cells, Offsets, pair_slices
from gputex.backends.cpu import loops, tally
from gputex.backends.cpu.shifts import shifts

_FEW_PAIRS = 2**15


class Triangle(Cells):
    """The cells of a symmetric matrix, as its lower triangle row by row.

    A pair's cell is the start of its greater label's row plus its lesser label. Those starts are
    worked out once for all offsets, which leaves three steps for each.
    """

    def row_starts(self, labels: np.ndarray) -> np.ndarray:
        """Return the first cell of each label's row."""
        starts = labels + self.index_type(1)
        starts *= labels
        starts >>= 1
        return starts

    def index(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.row_starts(np.maximum(first, second)) + np.minimum(first, second)

    def diagonal(self, counts: np.ndarray) -> np.ndarray:
        return counts.take(_diagonal_cells(self), axis=1)


@lru_cache(maxsize=64)
def counted_as(cells: Cells) -> Cells:
    """Return the layout in which such a matrix is counted here."""
    return Triangle(cells.levels, True) if cells.symmetric else cells


@lru_cache(maxsize=64)
def _diagonal_cells(cells: Triangle) -> np.ndarray:
    labels: np.ndarray = np.arange(cells.levels, dtype=cells.index_type)
    return cells.index(labels, labels).astype(np.intp)


def reordered(counts: np.ndarray, cells: Cells) -> np.ndarray:
    """Return ``(..., cells)`` counts from :func:`pair_counts` in the order of these cells."""
    if not cells.symmetric:
        return counts
    return counts.take(counted_as(cells).index(*cells.labels.T), axis=-1)


def pair_counts(
    labels: np.ndarray,
    valid: np.ndarray | None,
    offsets: Offsets,
    cells: Cells,
    dtype: DTypeLike,
    merged: int = 1,
    own: tuple[int, ...] | None = None,
) -> np.ndarray:
    """Return ``(matrices, tiles, cells)`` counts, in the layout of :func:`counted_as`.

    A matrix holds the pairs of ``merged`` offsets in turn. With ``own``, a pair counts only if its
    box starts in the first so many rows and columns: the other labels belong to other pieces.
    """
    out = np.zeros((len(offsets) // merged, len(labels), cells.count), dtype)
    line: np.ndarray = labels.astype(cells.index_type).ravel()
    cells = counted_as(cells)
    starts = cells.row_starts(line) if isinstance(cells, Triangle) else line * cells.levels
    valid = None if valid is None else valid.ravel()
    for k, shift in enumerate(shifts(labels.shape, offsets, own)):
        if cells.symmetric:
            index = np.maximum(starts[shift.first], starts[shift.second])
            index += np.minimum(line[shift.first], line[shift.second])
        else:
            index = starts[shift.first] + line[shift.second]
        tally.add(shift.crop(index), shift.both(valid), out[k // merged])
    return out


def scatter_pairs(
    out: np.ndarray, labels: np.ndarray, valid: np.ndarray | None, offsets: Offsets, both_ways: bool
) -> None:
    """Add to contiguous ``(tiles, offsets, levels, levels)`` counts, skipping empty cells."""
    levels, line, one = out.shape[-1], out.reshape(-1), out.dtype.type(1)
    column = labels.astype(np.intp)
    row = column * levels
    if len(out) > 1:
        row += np.arange(0, out.size, out[0].size)[:, None, None]
    for k, offset in enumerate(offsets):
        here, there = pair_slices(labels.shape[1:], offset)
        for first, second in _ways(here, there, both_ways):
            index = row[first] + column[second]
            index = index.reshape(-1) if valid is None else index[valid[here] & valid[there]]
            np.add.at(line[k * levels * levels :], index, one)


def _ways(first: Any, second: Any, both_ways: bool) -> list[tuple[Any, Any]]:
    """Return the two ends of some pairs in each order in which they count."""
    return [(first, second), (second, first)] if both_ways else [(first, second)]


def has_few_pairs(shape: tuple[int, ...], offsets: Offsets) -> bool:
    """Return whether an image of this shape is small enough for :func:`small_matrices`."""
    return shape[0] * shape[1] * len(offsets) <= _FEW_PAIRS


def small_matrices(
    labels: np.ndarray, offsets: Offsets, levels: int, both_ways: bool, dtype: Any
) -> np.ndarray:
    """Return the ``(offsets, levels, levels)`` counts of one small ``(H, W)`` image of labels.

    Here a call costs more than its pairs, so all the offsets are counted in one.
    """
    steps, weights, row_length = _small_plan(labels.shape, offsets, levels, both_ways, dtype)
    line, index = labels.astype(np.int32).ravel(), np.zeros(len(weights), np.int32)
    starts = line * row_length
    for first, second, place in steps:
        np.add(starts[first], line[second], index[place])
    out = np.zeros((len(offsets), levels * levels), dtype)
    loops.add_counts(index, weights, out)
    return out.reshape(-1, levels, levels)


@lru_cache(maxsize=16)
def _small_plan(
    shape: tuple[int, ...], offsets: Offsets, levels: int, both_ways: bool, dtype: Any
) -> tuple[list[tuple[slice, slice, slice]], np.ndarray, np.ndarray]:
    """Return what :func:`small_matrices` needs that does not depend on the labels.

    That is each direction's two slices of the line and its place among the keys; the keys' weights,
    which are 0 where there is no true pair; and the levels as an array, which multiplies sooner.
    """
    area = math.prod(shape)
    steps: list[tuple[slice, slice, slice]] = []
    weights = np.zeros(len(offsets) * area * (2 if both_ways else 1), dtype)
    for shift in shifts((1, *shape), offsets):
        for first, second in _ways(shift.first, shift.second, both_ways):
            place = slice(len(steps) * area, len(steps) * area + first.stop - first.start)
            shift.crop(weights[place]).fill(1)
            steps.append((first, second, place))
    return steps, weights, np.array(levels, np.int32)
