"""The patterns. A table-driven one is a class here that names its rule and its table."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import is_8_bit
from gputex.patterns import rules, tables
from gputex.patterns.circle import taps
from gputex.patterns.spec import Spec, number, one_of, option, parse, whole

MAX_BINS = 2**16
SIGMA = number("at least 0 and below 1", lambda sigma: 0 <= sigma < 1)
MAX_LEVELS = 1024
LEVELS = whole(2, MAX_LEVELS)
POINTS = whole(4, 32)
RADIUS = number("a number above 0 and at most 1000", lambda r: 0 < r <= 1000)
_classes = cache(tables.classes)


class Pattern(Spec):
    """A way to label pixels. As a feature, it stands for its histogram in fractions.

    A subclass gives its rule in ``_rule``, and gets a text form from ``name=`` in its bases.
    """

    ignores_rotation: ClassVar[bool] = False
    """Whether a quarter turn of a tile leaves its histogram as it is."""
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
    def invariances(self) -> rules.Invariance:
        """What leaves its histogram as it is."""
        rule = self.parts[0].rule(np.dtype(np.uint8))
        turns = self.ignores_rotation and getattr(rule, "taps", taps(8, 1)).points % 4 == 0
        return rule.invariances | rules.Invariance.ROTATION if turns else rule.invariances

    @property
    def bins(self) -> int:
        """The length of the histogram. One that is absurdly long is refused."""
        if self.size > MAX_BINS:
            raise ValueError(
                f"a histogram of {self} would have {self.size:,} bins, and the limit is "
                f"{MAX_BINS:,}; use at most 16 points, or ulbp or riu2."
            )
        return self.size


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


@shared_parameters
class LBP(_Ring, name="lbp"):
    """Local binary pattern: bit k is set if neighbour k is at least the centre.

    256 labels. Neighbour k runs clockwise from the top left of the 3×3 square.

    Given either option, it samples a circle instead. Point p lies at (−R sin θ, R cos θ), with
    θ = 2πp/P, and is interpolated bilinearly with integer weights. So a sample that equals the
    centre sets its bit, and a flat patch is all ones in every pixel type. Histograms of more than
    65,536 bins are refused.

    Parameters
    ----------
    {points, radius}

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation
       invariant texture classification with local binary patterns", IEEE TPAMI 24(7), 2002.

    Examples
    --------
    >>> gputex.encode([[73, 35, 55], [22, 40, 25], [57, 20, 11]], gputex.LBP())
    array([[69]], dtype=uint8)
    """

    def _table(self) -> np.ndarray:
        return np.arange(256)

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        return rules.Circle(2**ring.points, ring.reach, ring, "bits")


@shared_parameters
class ULBP(_Ring, name="ulbp"):
    """Uniform LBP: codes with at most two changes count up from 1, and the rest are 0.

    59 labels. Given either option, it samples a circle in place of the 3×3 square.

    Parameters
    ----------
    {points, radius}

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation
       invariant texture classification with local binary patterns", IEEE TPAMI 24(7), 2002.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.ULBP(points=16, radius=2)).shape
    (243,)
    """

    def _table(self) -> np.ndarray:
        return tables.ulbp()

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        table = tables.circle_ulbp(ring.points)
        return rules.Circle(int(table.max()) + 1, ring.reach, ring, "arc", table)


@shared_parameters
class RIU2(_Ring, name="riu2"):
    """Rotation-invariant uniform LBP: the number of ones, or one label more.

    10 labels. Given either option, it samples a circle in place of the 3×3 square.

    Parameters
    ----------
    {points, radius}

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation
       invariant texture classification with local binary patterns", IEEE TPAMI 24(7), 2002.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.RIU2(points=24, radius=3)).shape
    (26,)
    """

    ignores_rotation: ClassVar[bool] = True

    def _table(self) -> np.ndarray:
        return _classes(2, 2, sum)

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        return rules.Circle(ring.points + 2, ring.reach, ring, "ones")


@shared_parameters
class OLTP(Pattern, name="oltp"):
    """Optimized local ternary pattern: each neighbour is low, close or high.

    25 labels: one for each of the 24 optimal rings, and one for all others.

    A neighbour is 0 if low, 5 if high, and otherwise 1. `sigma` is read as the decimal that was
    typed, to six places, so 63 against 60 is a 1 in every pixel type. A ring is optimal if it has
    at most three changes and (1 + its smallest non-zero digit count) / ρ ≥ 2. ρ is the paper's
    longest transition length among the ring's three-valued triples or, if it has none, its pairs.

    The paper labels rings by digit sum, which cannot give the 25 bins that it counts. These go by
    digit sum and then by the number of zeros. Rotations and mirror images share a label:

         0 00000000    5 00011111   10 11111115   15 00005555   20 11155555
         1 00000001    6 00111111   11 00000555   16 00015555   21 11555555
         2 00000011    7 01111111   12 11111155   17 11115555   22 15555555
         3 00000111    8 11111111   13 00001555   18 00055555   23 55555555
         4 00001111    9 00000155   14 11111555   19 00155555   24 all others

    Parameters
    ----------
    {sigma, zero}

    References
    ----------
    .. [1] G. Madasamy Raja and V. Sadasivam, "Optimized local ternary patterns", Journal of
       Computer Science 9(1), 2013, doi:10.3844/jcssp.2013.1.15.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.OLTP(sigma=0.03)).shape
    (25,)
    """

    ignores_rotation: ClassVar[bool] = True
    sigma: float = option(SIGMA, default=0.05)
    zero: float | None = option(number(), default=None)

    def with_zero(self, zero: float | None) -> Self:
        return replace(self, zero=zero) if self.zero is None else self

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        sigma = Fraction(str(self.sigma)).limit_denominator(10**6)
        zero = self.zero if self.zero and sigma else 0
        return _square(rules.Ternary, _classes(3, 3, tables.oltp_key), sigma=sigma, zero=zero)


class LTP(Pattern, name="ltp"):
    """Local texture pattern: how many neighbours are low, and how many high.

    46 labels: 45 for rings with at most three changes, and one for all others. They go by the
    number of lows, and then of highs.

    Parameters
    ----------
    threshold : float, optional
        A neighbour is low or high if it differs from the centre by this much or more. It is 5
        for 8-bit pixels, and must be given for other types.

    References
    ----------
    .. [1] G. Madasamy Raja and V. Sadasivam, "Optimized local ternary patterns", Journal of
       Computer Science 9(1), 2013, doi:10.3844/jcssp.2013.1.15.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.LTP(threshold=3)).shape
    (46,)
    """

    ignores_rotation: ClassVar[bool] = True
    threshold: float | None = option(number("above 0", lambda t: t > 0), default=None)

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        if self.threshold is None and not is_8_bit(dtype):
            raise ValueError(
                f"ltp has a default threshold only for 8-bit pixels, and these are {dtype}; "
                "give one in grey levels, as in ltp:threshold=5."
            )
        table = _classes(3, 3, tables.ltp_key)
        return _square(rules.Ternary, table, threshold=self.threshold or 5)


class TS(Pattern, name="ts"):
    """Texture spectrum: each neighbour is below, equal to or above the centre.

    6,561 labels: Σ E·3ᵏ, with E = 0, 1 or 2 for neighbour k, clockwise from the top left.

    References
    ----------
    .. [1] D.-C. He and L. Wang, "Texture features based on texture spectrum", Pattern
       Recognition 24(5), 1991.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.TS()).shape
    (6561,)
    """

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        return _square(rules.Ternary, np.arange(3**8))


class GrayLevels(Spec):
    """The options of whatever bins the grey levels themselves."""

    levels: int = option(LEVELS, default=256)
    low: float | None = option(number(), default=None)
    high: float | None = option(number(), default=None)
    range: str | None = option(one_of("tile"), default=None)
    width: float | None = option(number("above 0", lambda w: w > 0), default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width and (self.range or (self.low is None and self.high is not None)):
            raise ValueError(f"{self.name}: give width alone, with low, or with low and high.")
        if self.low is None or self.high is None:
            return
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be less than high ({self.high}).")
        if self.range:
            raise ValueError(f"{self.name}: give low and high, or range=tile, but not all three.")
        if self.width and self.high - self.low > MAX_LEVELS * self.width:
            raise rules.too_many_levels(self.low, self.high, self.width, MAX_LEVELS)

    @property
    def gray(self) -> "Gray":
        """The pattern that bins in this way."""
        return Gray(self.levels, self.low, self.high, self.range, width=self.width)

    @property
    def _is_open(self) -> bool:
        """Whether the options leave an end to the pixels' type, or to the data set."""
        return None in (self.low, self.high) and not (self.range or self.width)

    def lacks_range(self, dtype: np.dtype) -> bool:
        return self._is_open and not is_8_bit(dtype)

    def gray_range(self, dtype: np.dtype) -> tuple[float, float] | None:
        rule: Any = self.gray.rule(dtype)
        return (rule.low, rule.high) if rule.is_fixed else None

    def with_range(self, ends: tuple[float, float] | None) -> Self:
        if not self._is_open:
            return self
        if ends is None:
            return replace(self, range="tile")
        low, high = map(float, rules.Bins(0, 0, self.low, self.high).ends(*np.array(ends, float)))
        low = low if math.isfinite(low) else 0
        # An empty range puts every pixel in the first bin.
        return replace(self, low=low, high=high if low < high else low + max(1, abs(low)))

    def with_own_range(self, ends: tuple[float, float]) -> Self:
        if self.width and self.low is None:
            return replace(
                self, low=ends[0] // self.width * self.width if ends[0] <= ends[1] else 0
            )
        return replace(self, range=None).with_range(ends) if self.range else self


@shared_parameters
class Gray(GrayLevels, Pattern, name="gray"):
    """The pixel itself, in equal bins.

    There are as many labels as `levels`, or as fit between `low` and `high` at a `width`. Pixels
    that are not 8-bit need those two ends, a width or ``range=tile``, except where gputex sees the
    whole data set and can choose.

    Parameters
    ----------
    {levels, low, high, range, width}

    References
    ----------
    {ibsi}

    Examples
    --------
    >>> gputex.encode([[100, 150, 900]], gputex.Gray(levels=4, low=100, high=200))
    array([[0, 2, 3]], dtype=uint8)
    """

    ignores_rotation: ClassVar[bool] = True

    def _rule(self, dtype: np.dtype) -> rules.Rule:
        if self.lacks_range(dtype):
            raise ValueError(f"{self} needs low and high, or range=tile, for {dtype} pixels.")
        if self.width and self.low is not None and self.high is not None:
            count = math.ceil(round((self.high - self.low) / self.width, 9)) or 1
            return rules.Bins(count, 0, self.low, self.low + count * self.width)
        rule = rules.Bins(self.levels, 0, self.low, self.high, self.width)
        if not self._is_open:
            return rule
        whole_type = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = rule.ends(*np.array(whole_type, float))
        return rules.Bins(self.levels, 0, float(low), float(high))


@shared_parameters
class CLBP(_Ring, name="clbp"):
    """Completed LBP: signs, magnitudes and the centre, jointly.

    With no option it joins the circles (8, 1), (16, 2) and (24, 3): 2,200 labels. A label
    joins ``riu2`` of the signs of sample − centre, ``riu2`` of their sizes against the tile's mean
    size, and the centre against the tile's mean.

    Parameters
    ----------
    {points, radius}

    References
    ----------
    .. [1] Z. Guo, L. Zhang and D. Zhang, "A completed modeling of local binary pattern operator
       for texture classification", IEEE TIP 19(6), 2010. We follow secondary sources.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.CLBP(points=8, radius=1)).shape
    (200,)
    """

    ignores_rotation: ClassVar[bool] = True
    kernels: ClassVar[int] = 15

    @property
    def parts(self) -> tuple[Pattern, ...]:
        return (self,) if self.options else _CLBP_SCALES

    def _circle(self, ring: rules.Taps) -> rules.Rule:
        return rules.Completed(2 * (ring.points + 2) ** 2, ring.reach, ring)


class MRELBP(Pattern, name="mrelbp"):
    """Median robust extended LBP, on median-filtered images.

    200 labels for each radius. The radii 2, 4, 6 and 8 sample medians over squares of 3, 5, 7 and
    9. A label joins ``riu2`` of the samples against their mean, ``riu2`` against the ring before,
    and the 3×3 median centre against its mean over the tile.

    Parameters
    ----------
    radius : {2, 4, 6, 8}, optional
        One ring. By default all four are joined.

    References
    ----------
    .. [1] L. Liu et al., "Median robust extended local binary pattern for texture
       classification", IEEE TIP 25(3), 2016. We follow secondary sources.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.MRELBP()).shape
    (800,)
    """

    ignores_rotation: ClassVar[bool] = True
    kernels: ClassVar[int] = 15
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
    return parse(str(pattern), Pattern, "pattern")
