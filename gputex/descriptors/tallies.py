"""What binning loses of some values, counted while they are at hand. Each count has two columns."""

import sys
from collections.abc import Iterable

from gputex.backends import Counting, tile_stats
from gputex.backends.block import Block
from gputex.core.arrays import Array, namespace, on_gpu
from gputex.descriptors.cellprofiler import CellProfiler
from gputex.descriptors.feature import Feature, OfLabels
from gputex.patterns import Gray
from gputex.patterns.spec import number, option

_NO_END = sys.float_info.max


class Outside(Feature):
    """How many values count, and how many of those fall outside a range."""

    low: float = option(number(), default=0)
    high: float = option(number(), default=0)

    @property
    def columns(self) -> list[str]:
        return ["counted", "outside"]

    def in_volumes(self) -> Feature:
        return self

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        values, axes = block.pixels, tuple(range(1, block.pixels.ndim))
        counted = values == values if block.mask is None else block.mask & (values == values)
        outside = counted & ((values < self.low) | (values > self.high))
        return counting.xp.stack([counted.sum(axes), outside.sum(axes)], axis=1).astype(float)

    @property
    def kernels(self) -> int:
        return 5


class InOneBin(Feature):
    """A 1 for each sample, and whether it is `in_one_bin`. Binning has found its extent."""

    binnings: tuple[Gray, ...] = option(tuple, default=())

    @property
    def columns(self) -> list[str]:
        return ["samples", "in_one_bin"]

    def takes_objects(self, ndim: int) -> bool:
        return ndim == 2

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        xp, extent = counting.xp, tile_stats.extent
        if block.pixels.ndim > 3 and on_gpu(block.pixels):  # a card's own kernel takes only planes
            extent = tile_stats.raw_extent
        found = in_one_bin(*extent(counting, block), self.binnings)
        return xp.stack([xp.ones_like(found), found], axis=1).astype(float)

    @property
    def cost(self) -> float:
        return 0

    @property
    def kernels(self) -> int:
        return 5


def in_one_bin(least: Array, most: Array, binnings: Iterable[Gray]) -> Array:
    """Return which samples have several values, which any of the binnings puts in one bin."""
    xp = namespace(least)
    ends, is_flattened = xp.stack([least, most]).astype(float), xp.zeros(len(least), bool)
    for gray in binnings:
        first, last = xp.floor((ends.clip(*_ends(gray)) - (gray.low or 0)) / gray.width)
        is_flattened |= first == last
    return is_flattened & (least < most)


def bins_by_width(features: Iterable[Feature]) -> tuple[Gray, ...]:
    """Return the ways in which the features bin grey levels by a width."""
    return tuple(dict.fromkeys(gray for gray in _binnings(features) if gray.width))


def stated_ends(features: list[Feature]) -> tuple[float, float] | None:
    """Return the range that no ``low`` or ``high`` of the features clips, if they have any."""
    every = [(-_NO_END, _NO_END), *map(_ends, _binnings(features))]
    every += [(0, each.high) for each in features if isinstance(each, CellProfiler) and each.high]
    ends = max(low for low, _ in every), min(high for _, high in every)
    return None if ends == every[0] else ends


def _binnings(features: Iterable[Feature]) -> list[Gray]:
    patterns = (feature.pattern for feature in features if isinstance(feature, OfLabels))
    return [each for each in patterns if isinstance(each, Gray)]


def _ends(gray: Gray) -> tuple[float, float]:
    return (
        -_NO_END if gray.low is None else float(gray.low),
        _NO_END if gray.high is None else float(gray.high),
    )
