"""A grid of sliding windows, and the fixed-point numbers that both backends slide."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends import sums

WEIGHT_UNIT = 2**40
"""The fixed-point 1 of the weights that are fractions."""


class Windows(NamedTuple):
    """Rectangles of one size at regular steps, each given as (down, across)."""

    size: tuple[int, int]
    step: tuple[int, int]

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """How many rows and columns of them an image holds."""
        rows, columns = ((shape[k] - self.size[k]) // self.step[k] + 1 for k in (0, 1))
        return rows, columns


def fixed_weights(levels: int, name: str) -> np.ndarray:
    """Return one of :func:`gputex.backends.sums.difference_weights` in fixed point."""
    return np.rint(sums.difference_weights(levels)[name] * WEIGHT_UNIT).astype(np.uint64)


def log_unit(area: int) -> float:
    """The fixed-point 1 of c log2 c, for counts up to ``area``."""
    return 2.0 ** (55 - area.bit_length())


@lru_cache(maxsize=64)
def fixed_logs(area: int) -> np.ndarray:
    """c log2 c in fixed point, for each count up to ``area``."""
    return np.rint(sums.c_log_c(np.arange(area + 1)) * log_unit(area)).astype(np.int64)


@lru_cache(maxsize=64)
def log_gains(area: int) -> np.ndarray:
    """What that gains from each count to the next."""
    return np.diff(fixed_logs(area))
