"""Pairs of labels, reduced to sums by whichever way has less to look at: the cells or the pairs."""

import math
from collections.abc import Collection
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gputex.backends import sums
from gputex.backends.block import mark
from gputex.backends.cells import Cells, Offsets, layout, marginal
from gputex.backends.cpu import loops, tally
from gputex.backends.cpu.matrices import counted_as, pair_counts, reordered
from gputex.backends.cpu.shifts import Shift, shifts

MOST_HELD = 2**17
"""Up to so many pairs in a tile, it is worked on whole, and its counts have 32 bits."""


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
        for shift in shifts(labels.shape, offsets)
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
    columns = _side_by_side(counts, 2 * most)
    cells, table = counted_as(cells), sums.log_table(most.bit_length())
    result = sums.of_marginals(
        lambda kind: loops.group_sums(columns, marginal(cells, kind)), cells, wanted, most, spans
    )
    return result | sums.of_cells(counts, cells, wanted, most, partial(loops.table_sums, table))


def _side_by_side(counts: np.ndarray, most: int) -> np.ndarray:
    """Return int32 counts transposed, in a type that holds ``most``.

    A marginal then adds whole vectors of matrices.
    """
    if most >= 2**15 or len(counts) % 2:
        return counts.T.copy()
    twos = counts[1::2] << 16  # NumPy transposes one item at a time, however long it is
    twos += counts[::2]
    return twos.T.astype("<i4", order="C").view("<i2")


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
