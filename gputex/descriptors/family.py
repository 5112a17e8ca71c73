"""Features of a tile's levels, whose matrices a backend counts together.

All the families of one set of levels are asked for at once.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.backends.families import Request, directions
from gputex.core.arrays import Array
from gputex.descriptors.feature import Feature, OfLabels
from gputex.descriptors.planes import planes
from gputex.descriptors.steps import Section, Steps, evaluate, mean_of_directions
from gputex.patterns import Gray, Pattern, parse_pattern, rules
from gputex.patterns.catalog import MAX_LEVELS, GrayLevels
from gputex.patterns.spec import option


class MatrixFeatures(NamedTuple):
    """The features of one family of matrices."""

    request: Request
    steps: Steps
    averages: bool = True
    """Whether to give the mean over the directions."""


class Family(OfLabels):
    """A subclass gives its ``pattern``, and its ``parts``."""

    dimensions: ClassVar[tuple[int, ...]] = (2, 3)

    @property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        raise NotImplementedError

    @property
    def columns(self) -> list[str]:
        return [name for part in self.parts for name in part.steps.names]

    def joined(self, other: Feature) -> Feature | None:
        if not isinstance(other, Family) or other.pattern != self.pattern:
            return None
        parts = (*self.parts, *other.parts)
        is_repeated = len({part.request.family for part in parts}) < len(parts)
        return None if is_repeated else _JoinedFamilies((self, other))

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        rule, ndim = self.pattern.rule(block.pixels.dtype), block.pixels.ndim - 1
        if isinstance(rule, rules.Bins):
            return self._of_levels(counting, block, rule)
        block, bins = block.bordered(rule.reach, border), rules.Bins(rule.size, 0, 0, rule.size)
        if ndim == 2:
            return self._of_levels(counting, counting.labelled(block, rule), bins)
        return mean_of_directions(
            self._of_levels(counting, counting.labelled(tall, rule).changed(unfold), bins)
            for tall, unfold in planes(block, rule.reach)
        )

    def _of_levels(self, counting: Counting, block: Block, bins: rules.Bins) -> Array:
        found = counting.family_sums(block, bins, tuple(part.request for part in self.parts))
        count, sections = len(directions(block.pixels.ndim - 1)), []
        for request, steps, averages in self.parts:
            is_mean = averages and request.matrices(2) > len(request.distances)
            sections.append(Section(steps, found[request.family], count if is_mean else 1))
        return evaluate(sections)

    def takes_objects(self, ndim: int) -> bool:
        return ndim == 2 or isinstance(self.pattern, Gray)

    def working_bytes(self, ndim: int) -> int:
        families = {part.request.family for part in self.parts}
        if ndim == 2 and families == {"pairs"}:
            return super().working_bytes(ndim)
        if families.isdisjoint(("zones", "distances")):
            return 14
        return 22

    @property
    def cost(self) -> float:
        return self.pattern.cost + 4 * len(self.parts)

    @property
    def kernels(self) -> int:
        return 8

    @property
    def scratch(self) -> int:
        return sum(2 * len(part.steps.sums) * part.request.matrices(3) for part in self.parts)


class _JoinedFamilies(Family):
    members: tuple[Family, ...] = option(tuple, default=())

    @property
    def pattern(self) -> Pattern:
        return self.members[0].pattern

    @cached_property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        return tuple(part for member in self.members for part in member.parts)

    @property
    def columns(self) -> list[str]:
        return [name for member in self.members for name in member.columns]


class OfLevels(GrayLevels):
    """The options of a family that counts grey levels or, with ``of``, a pattern's labels."""

    of: Any = option(lambda given: given, default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        binning = [
            name for name in ("levels", "low", "high", "range", "width") if name in self.options
        ]
        if "levels" in binning and self.width:
            raise ValueError(f"{self.name}: give levels or width, but not both.")
        if self.of is None:
            return
        check_labels(pattern := parse_pattern(self.of))
        if binning and pattern != Gray():
            raise ValueError(f"{self.name}: {binning[0]} is for grey levels, not for {pattern}.")
        changes = {**pattern.options, "of": None} if isinstance(pattern, Gray) else {"of": pattern}
        for name, value in changes.items():
            object.__setattr__(self, name, value)

    @cached_property
    def pattern(self) -> Pattern:
        return self.of or self.gray

    @property
    def gray(self) -> Gray:
        return replace(super().gray, levels=MAX_LEVELS) if self.width else super().gray

    @property
    def _is_open(self) -> bool:
        return self.of is None and super()._is_open

    def gray_range(self, dtype: np.dtype) -> tuple[float, float] | None:
        return None if self.of else super().gray_range(dtype)

    def with_zero(self, zero: float | None) -> Self:
        return replace(self, of=self.of.with_zero(zero)) if self.of else self

    def with_top(self, most: float) -> Self:
        """Return this feature with a ``high`` for pixels up to ``most``, given a width and low."""
        if not self.width or self.low is None or self.high is not None:
            return self
        count = (max(most, self.low) - self.low) // self.width + 1
        return replace(self, high=self.low + count * self.width)


def check_labels(pattern: Pattern) -> None:
    """Refuse a pattern that has no matrix."""
    if len(pattern.parts) > 1:
        pattern.rule(np.dtype(np.uint8))  # which says to choose one scale
    if pattern.size > MAX_LEVELS:
        raise ValueError(
            f"{pattern} has {pattern.size:,} labels, and a matrix has at most {MAX_LEVELS:,}; "
            "use a pattern with fewer, such as ulbp, oltp or gray."
        )
