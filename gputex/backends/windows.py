"""The sums of :mod:`gputex.backends.sums` for every window of a label image, with no recounting.

Sums that are linear in the matrix are differences of running sums. The others come from the
backend's sliding histograms. All are integers until the last step, so a window's value does not
depend on where the running started.
"""

import math
from collections.abc import Collection
from itertools import accumulate
from operator import mul

import numpy as np

from gputex.backends import sums
from gputex.backends.block import Block, mark
from gputex.backends.cells import Cells, pair_up
from gputex.backends.counting import Counting
from gputex.backends.grid import WEIGHT_UNIT, Windows, fixed_logs, fixed_weights, log_unit
from gputex.core.arrays import Array
from gputex.patterns.rules import Rule

NOT_SLIDING = {"c_max", "c_singular"}
"""The sums that cannot be corrected when a count falls."""
MOST_LEVELS = 256
"""The cells of more would not fit the 16-bit keys that slide."""


def labelled(
    counting: Counting, block: Block, rule: Rule, window: int, step: int
) -> tuple[Array, Windows]:
    """The ``(h, w)`` labels of a block of one tile, and where windows of its pixels lie on them."""
    labels = counting.labels(block, rule, rule.label_type(masked=True))[0]
    return labels, Windows((window - 2 * rule.reach,) * 2, (step, step))


def histograms(counting: Counting, labels: Array, bins: int, windows: Windows) -> Array:
    """``(rows, columns, bins)`` counts. Labels of ``bins`` and above do not count."""
    found = labels[:, :, None] == counting.xp.arange(bins, dtype=labels.dtype)
    counter = np.min_scalar_type(math.prod(windows.size))
    return counting.box_sums(found.view(np.uint8).astype(counter, copy=False), windows)


def pair_sums(
    counting: Counting,
    labels: Array,
    offset: tuple[int, ...],
    cells: Cells,
    windows: Windows,
    wanted: Collection[str],
) -> sums.Sums:
    """The wanted sums, which broadcast to ``(rows, columns)``, of an ``(H, W)`` image's pairs."""
    xp = counting.xp
    tall, wide = (size - abs(step) for size, step in zip(windows.size, offset, strict=True))
    if tall < 1 or wide < 1:
        return {name: xp.zeros(windows.grid(labels.shape)) for name in wanted}
    found = _PairImage(
        counting, *pair_up(labels, offset), cells, Windows((tall, wide), windows.step)
    )
    result = {"pairs": found.pairs.astype(np.float64)}
    if top := max((k for k in range(1, 5) if f"s{k}" in wanted), default=0):
        result |= found.moments(top)
    for name in wanted & sums.difference_weights(cells.levels).keys():
        result[name] = found.weighted(name)
    for kind in "sdx":
        if f"{kind}_logs" in wanted:
            result[f"{kind}_logs"] = found.slide(found.keys(kind), cells.bins(kind))[0]
    if "c_logs" in wanted or "c_squares" in wanted:
        index = cells.index(found.first, found.second)
        logs, squares = found.slide([index], cells.count, doubled=cells.levels)
        result["c_logs"] = 2 * (logs + found.total(found.first == found.second, 1))
        result["c_squares"] = 2.0 * squares
    return result


class _PairImage:
    """The pairs at one offset, each at the corner of its bounding box."""

    def __init__(
        self, counting: Counting, first: Array, second: Array, cells: Cells, windows: Windows
    ) -> None:
        xp = counting.xp
        self.counting, self.cells, self.windows = counting, cells, windows
        self.area = math.prod(windows.size)
        self.first, self.second = first.astype(np.uint8), second.astype(np.uint8)
        self.valid = xp.maximum(first, second) <= cells.levels - 1
        if self.valid.all():
            self.valid = None
            self.pairs = xp.full((1, 1), self.area, np.int64)
        else:
            self.pairs = self.total(self.valid, 1).astype(np.int64)
            self.first *= self.valid
            self.second *= self.valid

    def keys(self, kind: str) -> list[Array]:
        return self.cells.keys(kind, self.first, self.second)

    def _sum_type(self, most: int) -> type:
        return np.uint32 if most * self.area < 2**32 else np.uint64

    def total(self, values: Array, most: int) -> Array:
        """Each window's sum of the values, up to ``most``, of the pairs that count."""
        values = values.astype(self._sum_type(most), copy=False)
        if self.valid is not None:
            values = values * self.valid
        return self.counting.box_sums(values, self.windows)

    def weighted(self, name: str) -> Array:
        (d,) = self.keys("d")
        if power := {"d1": 1, "d2": 2}.get(name):
            most = (self.cells.levels - 1) ** power
            return self.total(d if power == 1 else d.astype(np.uint16) * d, most).astype(np.float64)
        values = fixed_weights(self.cells.levels, name).take(d)
        return self.total(values, WEIGHT_UNIT).view(np.int64) * (1 / WEIGHT_UNIT)

    def moments(self, top: int) -> sums.Sums:
        """Σ s and the central sums. Raw sums of powers would cancel in a nearly flat window, so
        they are first moved, exactly, to the whole number nearest the mean.
        """
        most = (2 * self.cells.levels - 2) ** top
        s = self.keys("s")[0].astype(self._sum_type(most))
        raw = [self.pairs.astype(s.dtype)]
        raw += [self.total(power, most) for power in accumulate([s] * top, mul)]
        result = {"s1": raw[1].astype(np.float64)}
        if top == 1:
            return result
        share = 1 / self.counting.xp.maximum(self.pairs, 1)
        whole = (result["s1"] * share + 0.5).astype(np.int32).astype(s.dtype)
        for done in range(top):  # Horner's scheme for moving the origin; wrapping round is harmless
            for k in range(top, done, -1):
                raw[k] -= whole * raw[k - 1]
        t = [each.view(f"i{s.itemsize}").astype(np.float64) for each in raw[1:]]
        rest = t[0] * share
        result["s2"] = t[1] - rest * t[0]
        if top > 2:
            both = t[1] + result["s2"]
            result["s3"] = t[2] - rest * (both + result["s2"])
        if top > 3:
            result["s4"] = t[3] - rest * (4 * t[2] - 3 * rest * both)
        return result

    def slide(self, planes: list[Array], bins: int, doubled: int = 0) -> tuple[Array, Array]:
        """Each window's Σ c log2 c and Σ c² over the histogram of all the planes' keys."""
        xp, count = self.counting.xp, len(planes)
        (tall, wide), (down, across) = self.windows
        keys = xp.stack([mark(plane, self.valid, bins) for plane in planes], axis=1)
        keys = keys.reshape(-1, keys.shape[2])  # the planes' rows take turns
        windows = Windows((count * tall, wide), (count * down, across))
        logs, squares = self.counting.sliding_sums(keys, windows, bins + 1, doubled)
        if self.valid is not None:  # take out the bin of the pairs that do not count
            lost = count * (self.area - self.pairs)
            logs -= fixed_logs(count * self.area).take(lost)
            squares -= lost * lost
        return logs * (1 / log_unit(count * self.area)), squares
