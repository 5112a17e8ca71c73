"""The families that are counted together from one set of levels, and the sums they come to.

Levels count from 1 here. With c a count, i a level, j a size, and v a value:

``pairs``
    Those of :mod:`gputex.backends.sums`, for symmetric matrices. There, levels count from 0.
``runs``, ``zones``, ``distances``, ``dependences``
    ``SIZE_SUMS`` of a matrix of levels by sizes: a run's length, a zone's pixels, its distance
    from the edge, or one more than a pixel's equal neighbours.
``tones``
    ``TONE_SUMS``, over the pixels that have a neighbour. For a level, n is their number, and s
    the sum of their differences from the means of their neighbours.
``values``, ``levels``
    ``STATISTICS`` of the pixels, and of their levels. The second also has ``HISTOGRAM_SUMS``.
"""

from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from gputex.backends.block import Block
from gputex.backends.cells import Offsets
from gputex.backends.sums import Sums
from gputex.core.arrays import namespace
from gputex.patterns.rules import Bins

SIZE_FAMILIES = ("runs", "zones", "distances", "dependences")
SIZE_SUMS = (
    *("count", "pixels"),  # Σ c; the tile's pixels, once for each direction in the matrix
    *("low", "high", "small", "large"),  # Σ c / i², Σ c i², Σ c / j², Σ c j²
    *("small_low", "small_high", "large_low", "large_high"),  # with both factors
    *("i_spread", "j_spread"),  # Σ c (i - mean i)², and the same of j
    *("i_squares", "j_squares"),  # Σ c² over the sums of the rows, and of the columns
    *("c_squares", "c_logs"),  # Σ c², Σ c log2 c
)
TONE_SUMS = (
    *("count", "present"),  # Σ n; how many levels have n > 0
    *("s", "ns"),  # Σ s, Σ n s
    *("spread", "present_spread"),  # Σ n (i - mean i)², and the same without n, where n > 0
    *("gaps", "mixed"),  # over two such levels: Σ |i n - i' n'|, Σ |i - i'| (ns + ns') / (n + n')
)
PERCENTILES = (0, 10, 25, 50, 75, 90, 100)
"""Interpolated linearly between the sorted values."""
STATISTICS = (
    *(f"p{share}" for share in PERCENTILES),
    *("count", "centre", "squares"),  # the centre is the mean; Σ v²
    *("m2", "m3", "m4"),  # Σ (v - mean)**k
    *("from_mean", "from_median"),  # Σ |v - mean|, Σ |v - median|
    *("robust_count", "from_robust"),  # of the values from p10 to p90, and about their own mean
)
HISTOGRAM_SUMS = (
    *("c_squares", "c_logs"),
    "commonest",  # the level; of several, the nearest to the mean, and then the lowest
    *("rise", "rise_at", "fall", "fall_at"),  # the extreme gradients, and their lowest levels
)


class Request(NamedTuple):
    family: str
    merged: bool = False
    """Whether the directions of pairs or runs share a matrix."""
    distances: tuple[int, ...] = (1,)
    sums: frozenset[str] = frozenset()
    """Which of the pairs' sums are wanted. The other families give all of theirs."""

    def offsets(self, ndim: int) -> Offsets:
        """Each direction, at each distance."""
        steps = directions(ndim)
        return tuple(tuple(d * k for k in step) for d in self.distances for step in steps)

    def matrices(self, ndim: int) -> int:
        if self.family not in ("pairs", "runs"):
            return 1
        return len(self.distances) * (1 if self.merged else len(directions(ndim)))


Requests = tuple[Request, ...]
"""Each of another family."""


class Scales(NamedTuple):
    """How each tile is binned."""

    low: np.ndarray
    high: np.ndarray
    tops: np.ndarray
    """Each tile's highest level."""
    spans: np.ndarray
    """The number of levels that differences are normalized by."""

    @classmethod
    def of(cls, bins: Bins, block: Block, least: np.ndarray, most: np.ndarray) -> Self:
        """Return the scales of tiles whose finite pixels have these ends."""
        (low, high), tops = bins.ends(least, most), bins.tops(least, most)
        if not (bins.width and block.pixels.ndim == 3 and block.ceiling < np.inf):
            return cls(low, high, tops, tops)
        # The slices of a volume must share their span, and the range that was kept gives one.
        return cls(low, high, tops, np.maximum(tops, np.ceil((block.ceiling - low) / bins.width)))

    def take(self, tiles: slice) -> "Scales":
        return Scales(*(each[tiles] for each in self))


@cache
def directions(ndim: int) -> Offsets:
    """Return one of each two opposite steps: 13 in a volume, else 0°, 45°, 90° and 135°."""
    if ndim == 2:
        return (0, 1), (-1, 1), (-1, 0), (-1, -1)
    return tuple(step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim)


def concatenated(parts: list[dict[str, Sums]]) -> dict[str, Sums]:
    """The sums of several batches of tiles, as those of one."""
    if len(parts) == 1:
        return parts[0]
    return {
        family: {
            name: namespace(first).concatenate([part[family][name] for part in parts])
            for name, first in sums.items()
        }
        for family, sums in parts[0].items()
    }
