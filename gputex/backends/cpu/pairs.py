"""Pairs of labels, reduced to sums by whichever way has less to look at: the cells or the pairs."""

import math
from collections.abc import Collection
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from gputex.backends import sums
from gputex.backends.block import mark
from gputex.backends.cells import Cells, Offsets, layout, marginal, pair_slices
from gputex.backends.cpu import loops, tally

MOST_HELD = 2**17
"""Up to so many pairs in a tile, it is worked on whole, and its counts have 32 bits."""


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
    labels = np.arange(cells.levels, dtype=cells.index_type)
    return cells.index(labels, labels).astype(np.intp)


def reordered(counts: np.ndarray, cells: Cells) -> np.ndarray:
    """Return ``(..., cells)`` counts from :func:`pair_counts` in the order of these cells."""
    if not cells.symmetric:
        return counts
    return counts.take(counted_as(cells).index(*cells.labels.T), axis=-1)


class Shift(NamedTuple):
    """The pairs at one offset, as two slices of a stack of labels that is seen as one line.

    The slices also pair labels across the tiles' edges, which :meth:`crop` drops.
    """

    first: slice
    second: slice
    shape: tuple[int, ...]
    """Of the true pairs, each at the corner of its bounding box."""
    start: int
    strides: tuple[int, ...]

    def crop(self, values: np.ndarray) -> np.ndarray:
        """Return the view of the true pairs, given a value for each pair of the slices."""
        size = values.itemsize
        strides = [size * stride for stride in self.strides]
        return np.ndarray(self.shape, values.dtype, values, size * self.start, strides)

    def both(self, valid: np.ndarray | None) -> np.ndarray | None:
        """Return which true pairs count, given the line of which labels do."""
        return None if valid is None else self.crop(valid[self.first] & valid[self.second])


@lru_cache(maxsize=256)
def _shifts(
    shape: tuple[int, ...], offsets: Offsets, own: tuple[int, ...] | None = None
) -> list[Shift]:
    """Return each offset's pairs. With ``own``, only those in the first so many of each axis."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    size, shifts = math.prod(shape), []
    for offset in offsets:
        _, *here = pair_slices(shape[1:], offset)[0]
        sides = [
            min(each.stop - each.start, most)
            for each, most in zip(here, own or shape[1:], strict=True)
        ]
        if not all(sides):
            shifts.append(Shift(slice(0), slice(0), (shape[0], *sides), 0, strides))
            continue
        step = int(np.dot(offset, strides[1:]))
        back, ahead = max(0, -step), max(0, step)
        start = int(np.dot([each.start for each in here], strides[1:])) - back
        first, second = slice(back, size - ahead), slice(ahead, size - back)
        shifts.append(Shift(first, second, (shape[0], *sides), start, strides))
    return shifts


def pair_counts(
    labels: np.ndarray,
    valid: np.ndarray | None,
    offsets: Offsets,
    cells: Cells,
    dtype: type,
    merged: int = 1,
    own: tuple[int, ...] | None = None,
) -> np.ndarray:
    """Return ``(matrices, tiles, cells)`` counts, in the layout of :func:`counted_as`.

    A matrix holds the pairs of ``merged`` offsets in turn. With ``own``, a pair counts only if its
    box starts in the first so many rows and columns: the other labels belong to other pieces.
    """
    out = np.zeros((len(offsets) // merged, len(labels), cells.count), dtype)
    line, cells = labels.astype(cells.index_type).ravel(), counted_as(cells)
    starts = cells.row_starts(line) if isinstance(cells, Triangle) else line * cells.levels
    valid = None if valid is None else valid.ravel()
    for k, shift in enumerate(_shifts(labels.shape, offsets, own)):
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
        for first, second in [(here, there), (there, here)][: 1 + both_ways]:
            index = row[first] + column[second]
            index = index.reshape(-1) if valid is None else index[valid[here] & valid[there]]
            np.add.at(line[k * levels * levels :], index, one)


def pair_sums(
    labels: np.ndarray,
    valid: np.ndarray | None,
    offsets: Offsets,
    cells: Cells,
    wanted: Collection[str],
    merged: int = 1,
    spans: np.ndarray | None = None,
) -> sums.Sums:
    """Return the wanted sums, each ``(matrices * tiles,)``, of ``(tiles, ...)`` labels.

    A matrix holds the pairs of ``merged`` offsets in turn.
    """
    most = labels[0].size * merged
    spans = None if spans is None else np.tile(spans, len(offsets) // merged)
    needs_cells = any(name.startswith("c_") for name in wanted)
    if (needs_cells and cells.count <= 4 * most) or most > MOST_HELD or "c_singular" in wanted:
        counter = np.int32 if most <= MOST_HELD else np.int64
        counts = pair_counts(labels, valid, offsets, cells, counter, merged)
        return _sums_of_cells(counts.reshape(-1, cells.count), cells, wanted, most, spans)

    line, valid = labels.ravel(), None if valid is None else valid.ravel()
    found = [
        _Pairs(shift, line[shift.first], line[shift.second], shift.both(valid))
        for shift in _shifts(labels.shape, offsets)
    ]
    histogram = cache(partial(_marginal, found, cells, merged))
    result = sums.of_marginals(histogram, cells, wanted, most, spans)
    if needs_cells:
        equal = histogram("d")[:, 0] if cells.symmetric else None
        keys = _key_rows(found, cells, merged)
        result |= _sums_of_runs(keys, cells.levels, result["pairs"], equal, "c_max" in wanted)
    return result


def _sums_of_cells(
    counts: np.ndarray, cells: Cells, wanted: Collection[str], most: int, spans: np.ndarray | None
) -> sums.Sums:
    """Return the wanted sums of ``(matrices, cells)`` counts from :func:`pair_counts`."""
    if most > MOST_HELD:
        return sums.of_counts(reordered(counts, cells), cells, wanted, most, spans)
    # With the matrices side by side, a marginal adds whole vectors of them.
    columns = counts.T.astype(np.int16 if 2 * most < 2**15 else np.int32, order="C")
    cells, table = counted_as(cells), sums.log_table(most.bit_length())
    result = sums.of_marginals(
        lambda kind: loops.group_sums(columns, marginal(cells, kind)), cells, wanted, most, spans
    )
    return result | sums.of_cells(counts, cells, wanted, most, partial(loops.table_sums, table))


class _Pairs(NamedTuple):
    """The labels in the two slices of a shift, and which of its true pairs count."""

    shift: Shift
    first: np.ndarray
    second: np.ndarray
    valid: np.ndarray | None


def _marginal(found: list[_Pairs], cells: Cells, merged: int, kind: str) -> np.ndarray:
    """Return ``(matrices * tiles, bins)``: a marginal, counted straight from the pairs."""
    out = np.zeros((len(found) // merged, found[0].shift.shape[0], cells.bins(kind)), np.int64)
    for k, (shift, first, second, valid) in enumerate(found):
        for keys in cells.keys(kind, first, second):
            tally.add(shift.crop(keys), valid, out[k // merged])
    return out.reshape(-1, cells.bins(kind))


def _key_rows(found: list[_Pairs], cells: Cells, merged: int) -> np.ndarray:
    """Return a key for each pair's cell, in a row for each matrix and tile.

    The diagonal of a symmetric matrix has the keys below ``levels``. Pairs that do not count have
    the key ``levels**2``, as do at least two more in each row.
    """
    tiles, most = found[0].shift.shape[0], max(math.prod(each.shift.shape[1:]) for each in found)
    out = np.empty((len(found) // merged, tiles, merged, most + 2), np.int32)
    square = layout(cells.levels, False)
    for k, (shift, first, second, valid) in enumerate(found):
        if cells.symmetric:
            low = np.minimum(first, second)
            first, second = np.maximum(first, second) - low, low
        keys = mark(shift.crop(square.index(first, second)), valid, square.count)
        rows, length = out[k // merged, :, k % merged], math.prod(shift.shape[1:])
        rows[:, :length].reshape(shift.shape, copy=False)[...] = keys
        rows[:, length:] = square.count
    return out.reshape(-1, merged * (most + 2))


def _sums_of_runs(
    keys: np.ndarray, levels: int, pairs: np.ndarray, equal: np.ndarray | None, needs_max: bool
) -> sums.Sums:
    """Return the sums over mostly empty matrices' cells, from the runs in their sorted keys.

    Most pairs are alone in their cells, so only the longer runs are looked at. ``pairs`` is each
    matrix's total and, if it is symmetric, ``equal`` is that of its diagonal.
    """
    most = keys.shape[1]
    keys.sort(axis=1)
    line, repeats = keys.ravel(), np.zeros(keys.size + 1, bool)
    np.equal(line[1:], line[:-1], out=repeats[1:-1])
    repeats[::most] = False
    ends = np.flatnonzero(repeats[1:] != repeats[:-1])
    starts, counts = ends[::2], ends[1::2] - ends[::2] + 1
    firsts = starts.searchsorted(np.arange(0, keys.size + 1, most))
    firsts, lasts = firsts[:-1], firsts[1:] - 1
    counts[lasts] = 0  # the last run of each row is of the pairs that do not count
    extra = counts * (counts - 1)
    found = {
        "c_logs": np.add.reduceat(sums.c_log_c(counts, most), firsts),
        "c_squares": pairs + np.add.reduceat(extra, firsts),
    }
    if needs_max:
        found["c_max"] = np.maximum(np.maximum.reduceat(counts, firsts), pairs > 0)
    if equal is None:
        return found
    # A cell of the triangle is two of the matrix or, on the diagonal, one of twice the count.
    is_diagonal = line.take(starts) < levels
    found["c_logs"] = 2 * (found["c_logs"] + equal)
    diagonal_squares = equal + np.add.reduceat(extra * is_diagonal, firsts)
    found["c_squares"] = 2 * (found["c_squares"] + diagonal_squares)
    if needs_max:
        diagonal_max = np.maximum(np.maximum.reduceat(counts * is_diagonal, firsts), equal > 0)
        found["c_max"] = np.maximum(found["c_max"], 2 * diagonal_max)
    return found
