"""A pattern's histogram, and features that are made from one."""

from dataclasses import replace
from typing import Self

import numpy as np

from gputex.arrays import Array, join, namespace
from gputex.backends import Counting, sums, windows
from gputex.backends.block import Block
from gputex.descriptors.feature import Feature, OfLabels
from gputex.descriptors.planes import ThreePlanes
from gputex.patterns import Pattern
from gputex.patterns.spec import option


class OfHistogram(OfLabels):
    """A feature that needs no more than how often each label occurs."""

    def in_volumes(self) -> Feature:
        if self.histograms and self.reach:
            return ThreePlanes(self)
        return self if self.histograms else super().in_volumes()

    def of_counts(self, counts: Array) -> Array:
        """``(..., columns)`` from the ``(..., labels)`` counts of one of the pattern's scales."""
        raise NotImplementedError

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        return join(list(map(self.of_counts, counts(counting, block, [self.pattern], border))))

    def joined(self, other: Feature) -> Feature | None:
        return _Joined((self,)).joined(other)

    def slide(self, counting: Counting, block: Block, window: int, step: int) -> Array | None:
        rule = self.pattern.parts[0].rule(block.pixels.dtype)
        if rule.needs_tile or self.pattern.size * step**2 > min(8 * window**2, 2**12):
            return None
        labels, grid = windows.labelled(counting, block, rule, window, step)
        return self.of_counts(windows.histograms(counting, labels, rule.size, grid))

    @property
    def scratch(self) -> int:
        return 3 * self.pattern.size


class _Joined(Feature):
    """Features of histograms, which are all counted in one call."""

    members: tuple[OfHistogram, ...] = option(tuple, default=())

    @property
    def columns(self) -> list[str]:
        return [name for member in self.members for name in member.columns]

    def joined(self, other: Feature) -> Feature | None:
        return _Joined((*self.members, other)) if isinstance(other, OfHistogram) else None

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        found = counts(counting, block, [member.pattern for member in self.members], border)
        owners = [member for member in self.members for _ in member.pattern.parts]
        return join([owner.of_counts(each) for owner, each in zip(owners, found, strict=True)])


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

    def of_counts(self, counts: Array) -> Array:
        return fractions(counts, self.histograms)

    def lacks_range(self, dtype: np.dtype) -> bool:
        return self.of.lacks_range(dtype)

    def gray_range(self, dtype: np.dtype) -> tuple[float, float] | None:
        return self.of.gray_range(dtype)

    def with_range(self, ends: tuple[float, float] | None) -> Self:
        return replace(self, of=self.of.with_range(ends))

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
    if (
        block.pixels.ndim > 3
    ):  # only grey levels come here as volumes, and their places do not matter
        block = block.changed(lambda volumes: volumes.reshape(len(volumes), -1, volumes.shape[-1]))
    rules = [part.rule(block.pixels.dtype) for pattern in patterns for part in pattern.parts]
    if border == "valid":
        return counting.histograms(block, rules)
    return [counting.histogram(block.bordered(rule.reach, border), rule) for rule in rules]


def fractions(counts: Array, parts: int = 1) -> Array:
    """Counts as fractions that sum to ``1 / parts`` on the last axis; NaN if they are all 0."""
    total = sums.row_totals(counts)[..., None]
    return counts / namespace(counts).where(total > 0, total * float(parts), np.nan)
