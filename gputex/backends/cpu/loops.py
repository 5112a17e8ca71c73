"""Three of SciPy's compiled loops over sparse rows, which count and add twice as fast as NumPy.

They are called directly, since importing ``scipy.sparse`` takes longer than most jobs, and making
one of its arrays longer than counting a tile. They are not SciPy's public interface, so they are
tried once, and NumPy does their work if they are missing or have changed.

They check no index, and take C-contiguous arrays.
"""

from functools import cache, lru_cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

import numpy as np

from gputex.backends.cells import Grouping
from gputex.core.slices import batches

MOST_KEYS = 3 * 2**16
"""In one call: with their weights, they stay in the cache."""


def add_counts(keys: np.ndarray, weights: np.ndarray | None, out: np.ndarray) -> None:
    """Add each key's weight, or 1, to its bin in its own row of ``(rows, bins)`` counts.

    The keys are ``(rows, ...)`` int32. Weights have the type of the counts; without them, there
    are at most ``MOST_KEYS`` keys.
    """
    (rows, bins), loops = out.shape, _compiled()
    if weights is None:
        weights = _ones(out.dtype)
    if loops:  # a sparse matrix adds up its duplicates when it is made dense
        loops.csr_todense(rows, bins, _row_starts(rows, keys.size), keys.ravel(), weights, out)
    else:
        places = keys.reshape(rows, -1) + np.arange(0, out.size, bins)[:, None]
        np.add.at(out.reshape(-1), places.ravel(), weights.ravel()[: keys.size])


def table_sums(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the sum of a table's entries at each row of ``(rows, length)`` keys."""
    if not (loops := _compiled()) or keys.shape[1] > MOST_KEYS:
        return table.take(keys).sum(1)
    out, ones = np.zeros(len(keys), table.dtype), _ones(table.dtype)
    for some in batches(len(keys), MOST_KEYS // keys.shape[1]):
        part = keys[some].astype(np.int32, copy=False)
        starts = _row_starts(len(part), part.size)
        loops.csr_matvec(len(part), len(table), starts, part.ravel(), ones, table, out[some])
    return out


def group_sums(columns: np.ndarray, grouping: Grouping) -> np.ndarray:
    """Return ``grouping.sum(columns.T)`` of integers. Sums must fit the type of the columns."""
    if not (loops := _compiled()):
        return grouping.sum(columns.T)
    starts, order, ones = _sparse_rows(grouping, columns.dtype)
    out = np.zeros((len(grouping.starts), columns.shape[1]), columns.dtype)
    loops.csr_matvecs(len(out), *columns.shape, starts, order, ones, columns, out)
    return out.T.astype(np.int64, order="C")


@cache
def _compiled() -> Any:
    """Return SciPy's module of loops, loaded apart from its package; or None if it is unfit."""
    try:
        scipy: Any = find_spec("scipy")
        folder = str(Path(scipy.origin).with_name("sparse"))
        spec: Any = PathFinder.find_spec(f"{__name__}._sparsetools", [folder])
        loops = module_from_spec(spec)
        spec.loader.exec_module(loops)
        return loops if _works(loops) else None
    except (AttributeError, ImportError, TypeError, ValueError):
        return None


def _works(loops: Any) -> bool:
    """Return whether each loop treats the sparse matrix ``[[0, 2 + 3]]`` as it is expected to."""
    matrix = np.array([0, 2], np.int32), np.array([1, 1], np.int32), np.array([2, 3])
    dense, vector, vectors = np.array([[1, 1]]), np.array([1]), np.array([[1, 1]])
    loops.csr_todense(1, 2, *matrix, dense)
    loops.csr_matvec(1, 2, *matrix, np.array([1, 2]), vector)
    loops.csr_matvecs(1, 2, 2, *matrix, np.array([[1, 2], [3, 4]]), vectors)
    return (dense.tolist(), vector.tolist(), vectors.tolist()) == ([[1, 6]], [11], [[16, 21]])


@cache
def _ones(dtype: np.dtype) -> np.ndarray:
    return np.ones(MOST_KEYS, dtype)


@lru_cache(maxsize=64)
def _row_starts(rows: int, keys: int) -> np.ndarray:
    """Return where each of the equal rows starts among the keys, and where the last ends."""
    return np.arange(rows + 1, dtype=np.int32) * (keys // rows)


@lru_cache(maxsize=64)
def _sparse_rows(grouping: Grouping, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the starts, columns and values of the sparse matrix that adds up the groups."""
    order = np.arange(grouping.length) if grouping.order is None else grouping.order
    starts = np.append(grouping.starts, grouping.length)
    return starts.astype(np.int32), order.astype(np.int32), np.ones(grouping.length, dtype)
