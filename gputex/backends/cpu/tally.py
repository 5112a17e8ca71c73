"""A histogram for each row of keys, in one call for a whole piece."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.backends.block import mark
from gputex.backends.cells import Grouping
from gputex.core.slices import batches

Parts = list[tuple[np.ndarray, np.ndarray | None]]
"""Arrays of ``(rows, ...)`` keys, each with its mask or all with none."""
SPARSE_KEYS = 2**15
"""From this many keys on, SciPy's loop gains more over ``bincount`` than setting it up costs."""
MOST_KEYS = 3 * 2**20
"""More would need too large a buffer, and too many ones."""
_NO_ROOM = np.empty(0, np.intp)


class Tally:
    """Counts the pieces of one block.

    ``uses_scipy`` counts a third faster, but its import takes as long as a short job.
    """

    def __init__(self, uses_scipy: bool) -> None:
        self.uses_scipy = uses_scipy
        self._buffers: dict[int, np.ndarray] = {}

    def count(self, parts: Parts, bins: int, least: type = np.int64) -> np.ndarray:
        """``(rows, bins)``: how often each key occurs in each row of the parts, one after another.

        The counts are int64, or of the narrower type ``least`` where that is quicker.
        """
        slots = bins + (parts[0][1] is not None)
        arrays = [mark(keys, valid, bins).reshape(len(keys), -1) for keys, valid in parts]
        total = sum(keys.size for keys in arrays)
        if self._is_sparse(total):
            # SciPy would copy a plain slice of a larger array.
            keys = np.frombuffer(self._buffer().data, np.int32, total)
            return _by_scipy(arrays, keys, slots, least)[:, :bins]
        room = self._buffer() if total >= SPARSE_KEYS else _NO_ROOM
        counts = [_by_bincount(keys, room, slots) for keys in arrays]
        return (counts[0] if len(counts) == 1 else np.concatenate(counts))[:, :bins]

    def count_long(self, keys: np.ndarray, valid: np.ndarray | None, bins: int) -> np.ndarray:
        """The same for one part of any size, in bounded memory."""
        keys = mark(keys, valid, bins).reshape(len(keys), -1)
        stretches = batches(keys.shape[1], max(MOST_KEYS // 2 // len(keys), 8 * bins))
        found = (self.count([(keys[:, some], None)], bins + 1) for some in stretches)
        return sum(found, np.zeros((len(keys), bins + 1), np.int64))[:, :bins]

    def grouper(self, counts: np.ndarray, most: int) -> Callable[[Grouping], np.ndarray] | None:
        """Gives groupings' sums, up to ``most``, of many rows of counts at once, where that pays.

        With the rows side by side, a sparse product adds whole vectors of them.
        """
        if len(counts) < 32 or not self._is_sparse(counts.size):
            return None
        columns = counts.T.astype(np.int16 if most < 2**15 else np.int32, order="C")
        return lambda grouping: (_matrix(grouping, len(columns), columns.dtype) @ columns).T.astype(
            np.int64, order="C"
        )

    def _buffer(self) -> np.ndarray:
        """This thread's room for widened keys, which serves all its pieces."""
        if (thread := threading.get_ident()) not in self._buffers:
            self._buffers[thread] = np.empty(MOST_KEYS, np.intp)
        return self._buffers[thread]

    def _is_sparse(self, keys: int) -> bool:
        return self.uses_scipy and SPARSE_KEYS <= keys < MOST_KEYS


@lru_cache(maxsize=64)
def _matrix(grouping: Grouping, columns: int, dtype: np.dtype) -> Any:
    from scipy.sparse import csr_array

    order = np.arange(grouping.length) if grouping.order is None else grouping.order
    entries = np.ones(grouping.length, dtype), order, np.append(grouping.starts, grouping.length)
    return csr_array(entries, shape=(len(grouping.starts), columns))


def _by_bincount(keys: np.ndarray, room: np.ndarray, slots: int) -> np.ndarray:
    rows = len(keys)
    if rows > 1:
        small = np.uint16 if rows * slots <= 2**16 else np.intp
        keys = keys + np.arange(0, rows * slots, slots, dtype=small)[:, None]
    if keys.size <= len(room):
        room[: keys.size] = keys.reshape(-1)
        keys = room[: keys.size]
    return np.bincount(keys.reshape(-1), minlength=rows * slots).reshape(rows, slots)


def _by_scipy(arrays: list[np.ndarray], keys: np.ndarray, slots: int, dtype: type) -> np.ndarray:
    """A sparse matrix with a 1 at each key adds up its duplicates when it is made dense."""
    from scipy.sparse import csr_array

    np.concatenate(arrays, axis=None, out=keys, casting="unsafe")
    lengths = np.repeat([0, *(each.shape[1] for each in arrays)], [1, *map(len, arrays)])
    entries = (
        _ones(keys.size.bit_length(), dtype)[: keys.size],
        keys,
        np.cumsum(lengths, dtype=np.int32),
    )
    return csr_array(entries, shape=(len(lengths) - 1, slots)).toarray()


@lru_cache(maxsize=4)
def _ones(bits: int, dtype: type) -> np.ndarray:
    return np.ones(2**bits, dtype)
