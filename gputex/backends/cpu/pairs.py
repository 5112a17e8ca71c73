"""Pairs of labels, reduced to sums by whichever way has less to look at: the cells or the pairs."""

from collections.abc import Collection, Iterable
from functools import reduce
from typing import Any

import numpy as np

from gputex.backends import sums
from gputex.backends.block import mark
from gputex.backends.cells import Cells, Offsets, pair_slices, pair_up
from gputex.backends.cpu.tally import Tally
from gputex.core.slices import batches

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""The first labels, the second labels, and which of the pairs count; each ``(tiles, ...)``."""
MOST_HELD = 2**17
"""Up to so many pairs in a tile, those of several offsets are held and counted together."""


def pairs(labels: np.ndarray, valid: np.ndarray | None, offset: tuple[int, ...]) -> Pairs:
    first, second = pair_up(labels, offset)
    both = None if valid is None else np.logical_and(*pair_up(valid, offset))
    return np.ascontiguousarray(first), np.ascontiguousarray(second), both


def pair_counts(
    tally: Tally,
    labels: np.ndarray,
    valid: np.ndarray | None,
    offsets: Offsets,
    cells: Cells,
    own: tuple[int, int],
) -> np.ndarray:
    """``(tiles, offsets, cells)`` counts of the pairs whose box starts in the first ``own`` rows
    and columns. The labels beyond those belong to other pieces of the image.
    """
    parts, (_, height, width) = [], labels.shape
    wide: Any = None if cells.symmetric else labels.astype(cells.index_type)
    scaled = None if wide is None else wide * cells.levels  # once for all offsets
    for offset in offsets:
        shape = min(height, own[0] + abs(offset[0])), min(width, own[1] + abs(offset[1]))
        here, there = pair_slices(shape, offset)
        if wide is None or scaled is None:
            index = cells.index(labels[here].copy(), labels[there].copy())
        else:
            index = scaled[here] + wide[there]
        parts.append((index, None if valid is None else valid[here] & valid[there]))
    counts = tally.count(parts, cells.count, np.int32)
    return counts.reshape(len(offsets), len(labels), -1).swapaxes(0, 1)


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
    tally: Tally,
    each: Iterable[Pairs],
    shape: tuple[int, int],
    cells: Cells,
    wanted: Collection[str],
    merged: int = 1,
    spans: np.ndarray | None = None,
) -> sums.Sums:
    """The wanted sums, each ``(matrices * tiles,)``, of the pairs at some offsets.

    A matrix holds those of ``merged`` offsets in turn. ``shape`` is the tiles, and the most
    pairs that one has at an offset.
    """
    tiles, most = shape[0], shape[1] * merged
    needs_cells = any(name.startswith("c_") for name in wanted)
    if (needs_cells and cells.count <= 4 * most) or most > MOST_HELD or "c_singular" in wanted:
        counter = np.int32 if most < 2**14 else np.int64  # it must hold the sum of the squares
        parts = ((cells.index(a, b), both) for a, b, both in each)
        if most > MOST_HELD:
            counts = np.concatenate([tally.count_long(*part, cells.count) for part in parts])
        else:
            counts = tally.count(list(parts), cells.count, counter)
        if merged > 1:
            counts = counts.reshape(-1, merged, tiles * cells.count).sum(1).reshape(-1, cells.count)
        spans = None if spans is None else np.resize(spans, len(counts))
        return sums.of_counts(counts, cells, wanted, most, tally.grouper(counts, 2 * most), spans)

    found = list(each)
    if merged > 1:
        found = [_together(found[some]) for some in batches(len(found), merged)]

    def marginal(kind: str) -> np.ndarray:
        planes = zip(
            *([(key, both) for key in cells.keys(kind, a, b)] for a, b, both in found), strict=True
        )
        return reduce(np.add, (tally.count(list(parts), cells.bins(kind)) for parts in planes))

    result = sums.of_marginals(
        marginal, cells, wanted, most, None if spans is None else np.tile(spans, len(found))
    )
    if needs_cells:
        index = np.full((len(found), tiles, most), cells.count, np.int32)
        for rows, (first, second, both) in zip(index, found, strict=True):
            rows[:, : first[0].size] = mark(cells.index(first, second), both, cells.count).reshape(
                len(rows), -1
            )
        result |= _sparse_sums(index.reshape(-1, most), cells)
    return result


def _together(found: list[Pairs]) -> Pairs:
    """The pairs at several offsets, in one row for each tile."""
    joined: list[Any] = [
        None if each[0] is None else np.hstack([array.reshape(len(array), -1) for array in each])
        for each in zip(*found, strict=True)
    ]
    return joined[0], joined[1], joined[2]


def _sparse_sums(index: np.ndarray, cells: Cells) -> sums.Sums:
    """The sums over a mostly empty matrix's cells, from the runs in its sorted pairs."""
    rows, most = index.shape
    index.sort(axis=1)
    fresh = np.empty(index.shape, bool)
    np.not_equal(index.reshape(-1)[1:], index.reshape(-1)[:-1], out=fresh.reshape(-1)[1:])
    fresh[:, 0] = True
    starts = np.flatnonzero(fresh)
    cell, counts = index.reshape(-1).take(starts), np.diff(starts, append=index.size)
    counts *= cell < cells.count
    copies: Any = 1
    if cells.symmetric:  # a cell of the triangle is two of the matrix, or one of twice the count
        diagonal = cell < cells.levels
        counts += counts * diagonal
        copies = 2 - diagonal
    firsts = np.searchsorted(starts, np.arange(rows) * most)
    return {
        "c_logs": np.add.reduceat(sums.c_log_c(counts, 2 * most) * copies, firsts),
        "c_squares": np.add.reduceat(counts * counts * copies, firsts),
        "c_max": np.maximum.reduceat(counts, firsts),
    }
