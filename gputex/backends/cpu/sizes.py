"""Matrices of levels by sizes, held as their cells that are not empty, and their sums."""

from typing import NamedTuple, Self

import numpy as np

from gputex.backends.sums import Sums, c_log_c

_SMALL = 32  # up to here every size gets a column; past it, only those that occur


class Entries(NamedTuple):
    keys: np.ndarray
    """The level, plus a multiple for the tile."""
    sizes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, sizes: np.ndarray, counts: np.ndarray | None = None) -> Self:
        """From a key and a size for each item, or for so many items."""
        top = int(sizes.max(initial=0))
        columns = np.arange(min(top, _SMALL) + 1)
        if top > _SMALL:
            large = np.flatnonzero(sizes > _SMALL)
            rare, places = np.unique(sizes[large], return_inverse=True)
            columns, sizes = np.append(columns, rare), sizes.copy()
            sizes[large] = places + (_SMALL + 1)
        cells = np.multiply(keys, len(columns), dtype=np.intp)
        cells += sizes
        return cls.of_matrix(np.bincount(cells, counts), columns)

    @classmethod
    def of_matrix(cls, counts: np.ndarray, columns: np.ndarray) -> Self:
        """From the flat counts of keys by these sizes."""
        cells = np.flatnonzero(counts != 0)
        keys = cells // len(columns)
        return cls(keys, columns.take(cells - keys * len(columns)), counts.take(cells))


def size_sums(matrices: list[Entries], tiles: int, slots: int) -> Sums:
    """``SIZE_SUMS`` but for ``pixels``, each ``(matrices * tiles,)``."""
    keys = np.concatenate([each.keys + k * tiles * slots for k, each in enumerate(matrices)])
    sizes = np.concatenate([each.sizes for each in matrices])
    c = np.concatenate([each.counts for each in matrices], dtype=float)
    count, owners = len(matrices) * tiles, keys // slots
    i, j = (keys - owners * slots).astype(float), sizes.astype(float)

    def total(values: np.ndarray, of: np.ndarray = owners) -> np.ndarray:
        return np.bincount(of, values, count).astype(float, copy=False)

    i2, j2 = i * i, j * j
    small, large = c / j2, c * j2
    terms = {"count": c, "low": c / i2, "high": c * i2, "small": small, "large": large}
    terms |= {"small_low": small / i2, "small_high": small * i2}
    terms |= {"large_low": large / i2, "large_high": large * i2}
    terms |= {"c_squares": c * c, "c_logs": c_log_c(c)}
    sums = {name: total(values) for name, values in terms.items()}
    for name, values in (("i_spread", i), ("j_spread", j)):
        means = total(c * values) / np.maximum(sums["count"], 1)
        sums[name] = total(c * np.square(values - means.take(owners)))
    rows = np.bincount(keys, c, count * slots).reshape(count, slots).astype(float, copy=False)
    columns = Entries.of(owners, sizes, c)
    sums["i_squares"] = np.einsum("ij,ij->i", rows, rows)
    sums["j_squares"] = total(np.square(columns.counts), columns.keys)
    return sums
