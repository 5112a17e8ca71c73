"""A histogram for each row of keys, of any number and strides."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gputex.backends.cpu import loops
from gputex.core.slices import chunks


def count(
    keys: np.ndarray, valid: np.ndarray | None, bins: int, dtype: DTypeLike = np.int64
) -> np.ndarray:
    """Return ``(rows, bins)``: how often each key occurs in each row of ``(rows, ...)`` keys."""
    out = np.zeros((len(keys), bins), dtype)
    add(keys, valid, out)
    return out


def add(keys: np.ndarray, valid: np.ndarray | None, out: np.ndarray) -> None:
    """Add the valid keys of each row to contiguous ``(rows, bins)`` counts.

    Every key, valid or not, must be below ``bins``.
    """
    if keys.size > loops.MOST_KEYS:
        for where in _stretches(keys.shape, loops.MOST_KEYS):
            add(keys[where], None if valid is None else valid[where], out[where[0]])
    elif keys.size:
        weights = None if valid is None else valid.astype(out.dtype, order="C")
        loops.add_counts(keys.astype(np.int32, order="C", copy=False), weights, out)


@lru_cache(maxsize=64)
def _stretches(shape: tuple[int, ...], most: int) -> list[tuple[Any, ...]]:
    """Return indices that cover the keys, so many at a time. The first of each is a slice."""
    return [
        (slice(rows, rows + 1) if isinstance(rows, int) else rows, *rest)
        for rows, *rest in chunks(shape, most)
    ]
