"""Matrices of levels by sizes, and their sums."""

from typing import NamedTuple, Self

import numpy as np

from gputex.backends.sums import Sums, c_log_c, dot, row_totals
from gputex.core.slices import batches

_ITEMS_AT_ONCE = 2**20  # counting takes 16 bytes for each
# If some size is past the first, those past the second get a column only if they occur.
_ALL_UP_TO, _SMALL = 64, 16


class SizeMatrix(NamedTuple):
    counts: np.ndarray
    """``(columns, keys)``. A key is a level, plus a multiple for its tile or direction."""
    sizes: np.ndarray
    """The size that each column counts, from 1."""

    @classmethod
    def of(cls, keys: np.ndarray, sizes: np.ndarray, rows: int) -> Self:
        """Return the matrix of items that each have a key below ``rows``, and a size."""
        if len(keys) > _ITEMS_AT_ONCE:
            stretches = batches(len(keys), _ITEMS_AT_ONCE)
            return cls.total([cls.of(keys[some], sizes[some], rows) for some in stretches])
        top, cells = int(sizes.max(initial=1)), sizes.astype(np.intp)
        columns = np.arange(1, (top if top <= _ALL_UP_TO else _SMALL) + 1)
        if top > _ALL_UP_TO:
            large = np.flatnonzero(sizes > _SMALL)
            rare = np.unique(sizes[large])
            columns, cells[large] = (
                np.append(columns, rare),
                rare.searchsorted(sizes[large]) + _SMALL + 1,
            )
        cells *= rows
        cells += keys
        counts = np.bincount(cells, None, (1 + len(columns)) * rows)
        return cls(counts[rows:].reshape(-1, rows), columns)

    @classmethod
    def side_by_side(cls, parts: list[Self]) -> Self:
        """Return one matrix, with the keys of each part after those of the one before."""
        sizes = np.unique(np.concatenate([part.sizes for part in parts]))
        counts = np.zeros((len(sizes), len(parts), parts[0].counts.shape[1]), np.int64)
        for k, part in enumerate(parts):
            counts[sizes.searchsorted(part.sizes), k] = part.counts
        return cls(counts.reshape(len(sizes), -1), sizes)

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        """Return the sum of matrices that have the same keys."""
        counts, sizes = cls.side_by_side(parts)
        return cls(counts.reshape(len(sizes), len(parts), -1).sum(1), sizes)

    def sums(self, slots: int, most: int) -> Sums:
        """``SIZE_SUMS`` but for ``pixels``, of each ``slots`` keys. No count is above ``most``."""
        j, i = self.sizes.astype(float), np.arange(slots, dtype=float).clip(1)  # no key has level 0
        counts = self.counts.reshape(len(j), -1, slots)
        cells, by_size = self.counts.astype(float), row_totals(counts).T.astype(float, order="C")
        rows, small, large = (
            np.einsum("j,jk->k", weights, cells).reshape(-1, slots)
            for weights in (j**0, j**-2, j**2)
        )
        sums = {"count": row_totals(rows), "small": row_totals(small), "large": row_totals(large)}
        for name, weights in (("low", i**-2), ("high", i**2)):
            sums[name] = dot(rows, weights)
            sums[f"small_{name}"], sums[f"large_{name}"] = dot(small, weights), dot(large, weights)
        for name, totals, values in (("i", rows, i), ("j", by_size, j)):
            means = dot(totals, values) / np.maximum(sums["count"], 1)
            sums[f"{name}_spread"] = dot(totals, np.square(values - means[:, None]))
            sums[f"{name}_squares"] = dot(totals, totals)
        sums["c_squares"] = row_totals(np.einsum("jk,jk->k", cells, cells).reshape(-1, slots))
        sums["c_logs"] = row_totals(c_log_c(self.counts, most).sum(0).reshape(-1, slots))
        return sums
