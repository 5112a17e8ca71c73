"""The patterns. A table-driven one is a class here that names its rule and its table."""

from fractions import Fraction
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from gputex.patterns import rules, tables
from gputex.patterns.circle import taps
from gputex.patterns.spec import Spec, number, option, parse, whole

MAX_BINS = 2**16
SIGMA = number("at least 0 and below 1", lambda sigma: 0 <= sigma < 1)
LEVELS = whole(2, 256)
POINTS = whole(4, 32)
RADIUS = number("a number above 0 and at most 1000", lambda r: 0 < r <= 1000)
_classes = cache(tables.classes)


class Pattern(Spec):
    """A way to label pixels. As a feature, it stands for its histogram in fractions."""

    is_histogram: ClassVar[bool] = True
    kernels: ClassVar[int] = 10
    """About how many kernels, CuPy's included, its first use on a card compiles."""

    def rule(self, dtype: np.dtype) -> rules.Rule:
        """What a backend must do for pixels of this type."""
        return _cached_rule(self, dtype)

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        raise NotImplementedError

    @property
    def parts(self) -> tuple["Pattern", ...]:
        """The single-scale patterns whose histograms this one joins."""
        return (self,)

    @cached_property
    def size(self) -> int:
        """The number of labels."""
        return sum(part.rule(np.dtype(np.uint8)).size for part in self.parts)

    @cached_property
    def reach(self) -> int:
        """How many pixels on each side of a tile get no label."""
        return max(part.rule(np.dtype(np.uint8)).reach for part in self.parts)

    @cached_property
    def cost(self) -> float:
        """The rough work for a pixel, where a 3×3 pattern is 1."""
        return sum(part.rule(np.dtype(np.uint8)).cost for part in self.parts)

    @property
    def bins(self) -> int:
        """The length of the histogram. One that is absurdly long is refused."""
        if self.size > MAX_BINS:
            raise ValueError(
                f"a histogram of {self} would have {self.size:,} bins, and the limit is "
                f"{MAX_BINS:,}; use at most 16 points, or ulbp or riu2."
            )
        return self.size

    @property
    def names(self) -> list[str]:
        """The endings of the histogram's column names."""
        digits = max(2, len(str(self.bins - 1)))
        return [f"{label:0{digits}}" for label in range(self.bins)]


@lru_cache(maxsize=256)
def _cached_rule(pattern: Pattern, dtype: np.dtype) -> rules.Rule:
    if len(pattern.parts) > 1:
        raise ValueError(
            f"{pattern} joins several scales and so has no single label image; "
            f"choose one, such as {pattern.parts[0]}."
        )
    return pattern._rule(dtype)


def _square(kind: type[rules.Binary | rules.Ternary], table: np.ndarray, **band: Any) -> rules.Rule:
    top = int(table.max())
    return kind(top + 1, 1, table.astype(np.min_scalar_type(top)), **band)


def _is_8_bit(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 1


class _Ring(Pattern):
    """The 3×3 square or, given either option, a circle (8 points and radius 1 unless told)."""

    points: int | None = option(POINTS, default=None)
    radius: float | None = option(RADIUS, default=None)

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        if not self.options:
            return _square(rules.Binary, self._table())
        return self._circle(taps(self.points or 8, self.radius or 1))

    def _table(self) -> np.ndarray:
        raise NotImplementedError

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        raise NotImplementedError


class LBP(_Ring, name="lbp"):
    """Local binary pattern: bit k is set if neighbour k is at least the centre. 256 labels."""

    def _table(self) -> np.ndarray:
        return np.arange(256)

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        return rules.Circle(2**ring.points, ring.reach, ring, "bits")


class ULBP(_Ring, name="ulbp"):
    """Uniform LBP: codes with at most two changes count up from 1, the rest are 0. 59 labels."""

    def _table(self) -> np.ndarray:
        return tables.ulbp()

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        table = tables.circle_ulbp(ring.points)
        return rules.Circle(int(table.max()) + 1, ring.reach, ring, "arc", table)


class RIU2(_Ring, name="riu2"):
    """Rotation-invariant uniform LBP: the number of ones, or one label more. 10 labels."""

    def _table(self) -> np.ndarray:
        return _classes(2, 2, sum)

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        return rules.Circle(ring.points + 2, ring.reach, ring, "ones")


class OLTP(Pattern, name="oltp"):
    """Optimized local ternary pattern. 25 labels.

    A neighbour is low or high if it differs from the centre c by more than ``sigma * abs(c)``.
    """

    sigma: float = option(SIGMA, default=0.05)

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        sigma = Fraction(str(self.sigma)).limit_denominator(10**6)
        return _square(rules.Ternary, _classes(3, 3, tables.oltp_key), sigma=sigma)


class LTP(Pattern, name="ltp"):
    """Local texture pattern. 46 labels.

    A neighbour is low or high if it differs from the centre by ``threshold`` or more. That is 5
    for 8-bit pixels, and must be given for other types.
    """

    threshold: float | None = option(number("above 0", lambda t: t > 0), default=None)

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        if self.threshold is None and not _is_8_bit(dtype):
            raise ValueError(
                f"ltp has a default threshold only for 8-bit pixels, and these are {dtype}; "
                "give one in grey levels, as in ltp:threshold=5."
            )
        table = _classes(3, 3, tables.ltp_key)
        return _square(rules.Ternary, table, threshold=self.threshold or 5)


class TS(Pattern, name="ts"):
    """Texture spectrum: each neighbour is below, equal to or above the centre. 6,561 labels."""

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        return _square(rules.Ternary, np.arange(3**8))


class Gray(Pattern, name="gray"):
    """The pixel itself, in ``levels`` equal bins from ``low`` to ``high``.

    By default the range is the whole type for 8-bit pixels, and each tile's own otherwise.
    """

    levels: int = option(LEVELS, default=256)
    low: float | None = option(number(), default=None)
    high: float | None = option(number(), default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be less than high ({self.high}).")

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        rule = rules.Bins(self.levels, 0, self.low, self.high)
        if not _is_8_bit(dtype):
            return rule
        limits = np.iinfo(dtype)
        low, high = rule.ends(np.float64(limits.min), np.float64(limits.max))
        return rules.Bins(self.levels, 0, float(low), float(high))


class CLBP(_Ring, name="clbp"):
    """Completed LBP: signs, magnitudes and the centre, jointly.

    By default it joins the circles (8, 1), (16, 2) and (24, 3): 2,200 labels.
    """

    kernels: ClassVar[int] = 40

    @property
    def parts(self) -> tuple[Pattern, ...]:
        return (self,) if self.options else _CLBP_SCALES

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        return rules.Completed(2 * (ring.points + 2) ** 2, ring.reach, ring)


class MRELBP(Pattern, name="mrelbp"):
    """Median robust extended LBP. By default it joins the radii 2, 4, 6 and 8: 800 labels."""

    kernels: ClassVar[int] = 40
    radius: int | None = option(number("2, 4, 6 or 8", lambda r: r in (2, 4, 6, 8)), default=None)

    @property
    def parts(self) -> tuple[Pattern, ...]:
        return (self,) if self.radius else _MRELBP_SCALES

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        assert self.radius
        inner = taps(8, self.radius - 2) if self.radius > 2 else None
        return rules.MedianRings(
            200, self.radius * 3 // 2, taps(8, self.radius), self.radius + 1, inner
        )


_CLBP_SCALES = tuple(CLBP(8 * radius, radius) for radius in (1, 2, 3))
_MRELBP_SCALES = tuple(MRELBP(radius) for radius in (2, 4, 6, 8))


def parse_pattern(pattern: str | Pattern) -> Pattern:
    """A pattern from its text form, or itself."""
    if isinstance(pattern, Pattern):
        return pattern
    return _parse_text(str(pattern))


@lru_cache(maxsize=256)
def _parse_text(text: str) -> Pattern:
    kinds: dict[str, type[Spec]] = {
        n: k for n, k in Spec.registry.items() if issubclass(k, Pattern)
    }
    return parse(text, kinds, "pattern")
