"""How the cells of a co-occurrence matrix are laid out while they are counted."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gputex.core.arrays import Array, namespace, on_gpu

Offsets = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class Grouping:
    """Sums columns by a key: their order by key (None if it is theirs), and each key's start."""

    order: np.ndarray | None
    starts: np.ndarray
    length: int

    @classmethod
    def by(cls, keys: np.ndarray, columns: np.ndarray | None = None) -> "Grouping":
        """Every key from 0 to the greatest must occur. ``columns`` tells whose each key is."""
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order].astype(np.int64), prepend=-1))
        if columns is not None:
            return cls(columns[order], starts, len(keys))
        return cls(None if (np.diff(order) == 1).all() else order, starts, len(keys))

    def sum(self, counts: Array) -> Array:
        """``(rows, columns)`` to ``(rows, keys)``."""
        if on_gpu(counts):  # CuPy's reduceat subtracts running sums, which loses small fractions
            columns, used = map(namespace(counts).asarray, self._table)
            return (counts.take(columns, axis=1) * used).sum(1)
        if self.order is not None:
            counts = counts.take(self.order, axis=1, mode="wrap")  # quicker than the bounds check
        return np.add.reduceat(counts, self.starts, axis=1)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        """``(longest, keys)``: each key's columns, and which of them are not just padding."""
        sizes = np.diff(self.starts, append=self.length)
        turns = np.arange(sizes.max())[:, None]
        places = self.starts + np.minimum(turns, sizes - 1)
        columns = places if self.order is None else self.order[places]
        return columns.astype(np.int32), turns < sizes


@dataclass(frozen=True)
class Cells:
    """A square matrix is stored row by row. A symmetric one is stored as a triangle, in which a
    pair counts once: diagonal by diagonal, the main one first.
    """

    levels: int
    symmetric: bool

    @property
    def count(self) -> int:
        return self.levels * (self.levels + 1) // 2 if self.symmetric else self.levels**2

    @property
    def index_type(self) -> type:
        return np.uint16 if self.levels <= 256 else np.uint32

    def index(self, first: Array, second: Array) -> Array:
        """The cell of each pair of labels."""
        if not self.symmetric:
            index = first.astype(self.index_type)
            index *= self.levels
            index += second
            return index
        xp = namespace(first)
        low = xp.minimum(first, second)
        gap = xp.maximum(first, second)
        gap -= low
        # Diagonal g and those after it hold n (n + 1) / 2 cells, with n = levels - g.
        index = gap.astype(self.index_type)
        if self.levels != 256:
            index *= 2 * self.levels + 1 - index
            index >>= 1
        else:  # the same, where the product would not fit in 16 bits
            index = index * 256 - ((index * (index - 1)) >> 1)
        index += low
        return index

    def diagonal(self, counts: Array) -> Array:
        """Return the main diagonals of ``(matrices, cells)`` counts."""
        return counts[:, : self.levels] if self.symmetric else counts[:, :: self.levels + 1]

    @cached_property
    def labels(self) -> np.ndarray:
        """``(cells, 2)``: the two labels of each cell."""
        grid = np.indices((self.levels,) * 2, np.min_scalar_type(self.levels - 1)).reshape(2, -1)
        table = np.empty((self.count, 2), grid.dtype)
        table[self.index(grid[0], grid[1])] = grid.T
        return table

    def keys(self, kind: str, first: Array, second: Array) -> list[Array]:
        """A pair's bins in the marginal ``s`` (sum), ``d`` (difference), ``x`` or ``y``."""
        if kind == "s":
            return [first.astype(f"u{2 * first.itemsize}") + second]
        if kind == "d":
            xp = namespace(first)
            return [xp.maximum(first, second) - xp.minimum(first, second)]
        if self.symmetric:
            return [first, second]
        return [first if kind == "x" else second]

    def bins(self, kind: str) -> int:
        """The length of a marginal."""
        return 2 * self.levels - 1 if kind == "s" else self.levels


@lru_cache(maxsize=64)
def layout(levels: int, symmetric: bool) -> Cells:
    """Return the :class:`Cells` of this size. They are made once, with their tables."""
    return Cells(levels, symmetric)


@lru_cache(maxsize=64)
def marginal(cells: Cells, kind: str) -> Grouping:
    """Sums cells into a marginal."""
    keys = cells.keys(kind, *cells.labels.T)
    if len(keys) == 1:
        return Grouping.by(keys[0])
    return Grouping.by(np.concatenate(keys), np.tile(np.arange(cells.count), 2))


@lru_cache(maxsize=1024)
def pair_slices(shape: tuple[int, ...], offset: tuple[int, ...]) -> tuple[Any, Any]:
    """Indices of the last axes: the labels with a partner at the offset, and the partners."""
    here, there = [], []
    for step, length in zip(offset, shape, strict=True):
        start, count = max(0, -step), max(0, length - abs(step))
        here.append(slice(start, start + count))
        there.append(slice(start + step, start + step + count))
    return (..., *here), (..., *there)


def pair_up(labels: Array, offset: tuple[int, ...]) -> tuple[Array, Array]:
    """Return views of the labels that have a partner at the offset, and of their partners."""
    here, there = pair_slices(labels.shape[-len(offset) :], offset)
    return labels[here], labels[there]
