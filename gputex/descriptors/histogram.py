"""A pattern's histogram, and features that are made from one."""

from dataclasses import replace
from itertools import islice
from typing import Self

import numpy as np

from gputex.backends import Counting, windows
from gputex.backends.block import Block
from gputex.core.arrays import Array
from gputex.descriptors.feature import Feature, OfLabels
from gputex.descriptors.planes import ThreePlanes
from gputex.patterns import Pattern
from gputex.patterns.spec import option


class _Counted(Feature):
    """Features of histograms, which are all counted in one call."""

    @property
    def _members(self) -> tuple["OfHistogram", ...]:
        raise NotImplementedError

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        out = counting.xp.empty((block.count, self.length))
        self.write(counting, block, border, out)
        return out

    def write(self, counting: Counting, block: Block, border: str, out: Array) -> None:
        patterns, start = [member.pattern for member in self._members], 0
        found = iter(counts(counting, block, patterns, border))
        for member in self._members:
            for each in islice(found, len(member.pattern.parts)):
                width = each.shape[1] if isinstance(member, Histogram) else member.length
                member.write_counts(counting, each, out[:, start : start + width])
                start += width

    def joined(self, other: Feature) -> Feature | None:
        return (
            _JoinedHistograms((*self._members, other)) if isinstance(other, OfHistogram) else None
        )

    def takes_objects(self, ndim: int) -> bool:
        return ndim == 2


class OfHistogram(_Counted, OfLabels):
    """A feature that needs no more than how often each label occurs."""

    @property
    def _members(self) -> tuple["OfHistogram", ...]:
        return (self,)

    def in_volumes(self) -> Feature:
        if self.histograms and self.reach:
            return ThreePlanes(self)
        return self if self.histograms else super().in_volumes()

    def write_counts(self, counting: Counting, counts: Array, out: Array) -> None:
        """Fill ``(rows, columns)`` from the ``(rows, labels)`` counts of one of its scales."""
        raise NotImplementedError

    def slide(self, counting: Counting, block: Block, window: int, step: int) -> Array | None:
        rule = self.pattern.parts[0].rule(block.pixels.dtype)
        if rule.needs_tile or self.pattern.size * step**2 > min(8 * window**2, 2**12):
            return None
        labels, grid = windows.labelled(counting, block, rule, window, step)
        found = windows.histograms(counting, labels, rule.size, grid)
        out = counting.xp.empty((*found.shape[:2], self.length))
        self.write_counts(counting, found.reshape(-1, rule.size), out.reshape(-1, self.length))
        return out

    @property
    def scratch(self) -> int:
        return 3 * self.pattern.size


class _JoinedHistograms(_Counted):
    members: tuple[OfHistogram, ...] = option(tuple, default=())

    @property
    def _members(self) -> tuple[OfHistogram, ...]:
        return self.members

    @property
    def columns(self) -> list[str]:
        return [name for member in self.members for name in member.columns]

    @property
    def reach(self) -> int:
        return max(member.reach for member in self.members)

    @property
    def scratch(self) -> int:
        return sum(member.scratch for member in self.members)


class Histogram(OfHistogram):
    """What a pattern stands for as a feature: the share of each label, under the same name."""

    of: Pattern = option(lambda pattern: pattern, default=None)

    @property
    def pattern(self) -> Pattern:
        return self.of

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.of.name

    def __str__(self) -> str:
        return str(self.of)

    @property
    def columns(self) -> list[str]:
        digits = max(2, len(str(self.of.bins - 1)))
        return [f"{label:0{digits}}" for label in range(self.of.bins)]

    def write_counts(self, counting: Counting, counts: Array, out: Array) -> None:
        counting.fractions(counts, self.histograms, out)

    def lacks_range(self, dtype: np.dtype) -> bool:
        return self.of.lacks_range(dtype)

    def gray_range(self, dtype: np.dtype) -> tuple[float, float] | None:
        return self.of.gray_range(dtype)

    def with_range(self, ends: tuple[float, float] | None) -> Self:
        return replace(self, of=self.of.with_range(ends))

    def with_zero(self, zero: float | None) -> Self:
        return replace(self, of=self.of.with_zero(zero))

    def with_own_range(self, ends: tuple[float, float]) -> Self:
        return replace(self, of=self.of.with_own_range(ends))

    @property
    def histograms(self) -> int:
        return len(self.of.parts)

    @property
    def kernels(self) -> int:
        return self.of.kernels

    @property
    def scratch(self) -> int:
        return 2 * self.of.size


def counts(counting: Counting, block: Block, patterns: list[Pattern], border: str) -> list[Array]:
    """The ``(tiles, labels)`` counts of each scale of each pattern."""
    if block.pixels.ndim > 3:
        # Only grey levels come here as volumes, and their places do not matter.
        block = block.changed(lambda volumes: volumes.reshape(len(volumes), -1, volumes.shape[-1]))
    rules = [part.rule(block.pixels.dtype) for pattern in patterns for part in pattern.parts]
    if border == "valid":
        return counting.histograms(block, rules)
    return [counting.histogram(block.bordered(rule.reach, border), rule) for rule in rules]
