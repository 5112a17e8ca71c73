"""Rules: what a pattern asks of a backend. Each backend implements every rule once."""

from dataclasses import dataclass
from enum import Flag, auto
from fractions import Fraction
from functools import cached_property
from math import ceil
from typing import Literal

import numpy as np

from gputex.core.arrays import Array, namespace
from gputex.patterns.circle import Taps

SQUARE = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
"""``(dy, dx)`` of neighbours 0 to 7, clockwise from the top left."""


class Invariance(Flag):
    """Changes to a tile that leave a feature as it is."""

    OFFSET = auto()
    """Adding a constant, as brighter light does."""
    GAIN = auto()
    """Multiplying by a constant, as another bit depth does."""
    ROTATION = auto()
    """Exactly so for quarter turns."""


@dataclass(frozen=True, eq=False)
class Rule:
    """Gives each pixel a label below ``size``, from the pixels within ``reach`` of it."""

    size: int
    reach: int

    def _check_labels(self, labels: np.ndarray) -> None:
        """Refuse labels that have no bin, since the backends count with no check of their own."""
        if labels.min() < 0 or labels.max() >= self.size:
            raise ValueError(
                f"a rule of size {self.size} has labels from 0 to {self.size - 1}, and this one's "
                f"run from {labels.min()} to {labels.max()}; correct its size or its table."
            )

    @property
    def cost(self) -> float:
        """The rough work for a pixel, where a 3×3 pattern is 1."""
        return 1

    @property
    def invariances(self) -> Invariance:
        """The changes of grey level that leave every label as it is."""
        return Invariance.OFFSET | Invariance.GAIN

    @property
    def needs_tile(self) -> bool:
        """Whether a label also depends on the whole tile's range or means."""
        return False

    def label_type(self, masked: bool) -> np.dtype:
        """The smallest type for the labels. A masked pixel has the label ``size``."""
        return self._label_types[masked]

    @cached_property
    def _label_types(self) -> tuple[np.dtype, np.dtype]:
        return np.min_scalar_type(self.size - 1), np.min_scalar_type(self.size)


@dataclass(frozen=True, eq=False)
class Binary(Rule):
    """``table[sum of 2**k over the neighbours k that are at least the centre]``."""

    table: np.ndarray

    def __post_init__(self) -> None:
        self._check_labels(self.table)


@dataclass(frozen=True, eq=False)
class Ternary(Rule):
    """``table[sum of E * 3**k]``, with E = 0, 1, 2 below, within and above a band round the centre.

    The band reaches ``sigma * abs(centre - zero)`` either way and includes its ends, or else
    reaches ``threshold`` either way and excludes them.
    """

    table: np.ndarray
    sigma: Fraction = Fraction(0)
    threshold: float = 0
    zero: float = 0

    def __post_init__(self) -> None:
        self._check_labels(self.table)

    @property
    def invariances(self) -> Invariance:
        if self.zero:
            return Invariance(0)
        if self.sigma or self.threshold:
            return Invariance.OFFSET if self.threshold else Invariance.GAIN
        return super().invariances

    def band(self, centre: Array) -> tuple[Array, Array]:
        """The band's ends for unsigned pixels and a zero of 0, in their type and both included."""
        p, q = self.sigma.as_integer_ratio()
        if not (p or self.threshold):
            return centre, centre
        top = 256**centre.itemsize - 1
        if self.threshold:
            margin = np.full_like(centre, min(ceil(self.threshold) - 1, top))
            low = centre - np.minimum(margin, centre)
        else:
            wide = centre.astype(np.min_scalar_type(max(top * p, q)), copy=False)
            margin = ((wide if p == 1 else wide * p) // q).astype(centre.dtype, copy=False)
            low = centre - margin
        return low, centre + np.minimum(margin, ~centre)


@dataclass(frozen=True, eq=False)
class Bins(Rule):
    """Equal bins from ``low`` to ``high``. An end that is None is the tile's own.

    Bins of a given ``width`` have no ``high``: a tile uses as many of them as it needs.
    """

    low: float | None
    high: float | None
    width: float | None = None

    @property
    def invariances(self) -> Invariance:
        is_own = self.low is None and self.high is None and not self.width
        return super().invariances if is_own else Invariance(0)

    @property
    def needs_tile(self) -> bool:
        return not self.is_fixed

    def ends(self, least: Array, most: Array) -> tuple[Array, Array]:
        """The range for pixels that run from ``least`` to ``most``."""
        xp = namespace(least)
        low = least if self.low is None else xp.full_like(least, self.low)
        if self.width:
            low = xp.floor(low / self.width) * self.width if self.low is None else low
            return low, low + self.size * self.width
        if self.high is None:
            return low, most
        # Pixels above a given end belong in the last bin, even if there are no others.
        return xp.where(low < self.high, low, -abs(self.high) * 2 - 1), xp.full_like(
            most, self.high
        )

    def tops(self, least: np.ndarray, most: np.ndarray) -> np.ndarray:
        """How many bins tiles with such pixels have. Too many for a width are refused."""
        if not self.width:
            return np.full(len(least), self.size)
        low, high = self.ends(least, most)
        if (is_over := most >= high).any():
            raise too_many_levels(low[is_over][0], most[is_over][0], self.width, self.size)
        return self.label(most, low, high).astype(np.int64) + 1

    def label(self, values: Array, low: Array, high: Array) -> Array:
        """The bin of each value. If the range is empty, as in a flat tile, the first."""
        xp = namespace(values)
        bins = values.astype(np.float64)
        bins -= low
        bins *= self.size
        bins /= xp.where(xp.asarray(high > low), high - low, np.inf)
        xp.fmin(xp.fmax(bins, 0, out=bins), self.size - 1, out=bins)
        return bins.astype(self.label_type(masked=False))

    @cached_property
    def table(self) -> np.ndarray:
        """The bin of every 16-bit value, when both ends are given."""
        return self.label(np.arange(2**16), self.low, self.high)

    @cached_property
    def is_fixed(self) -> bool:
        return self.low is not None and self.high is not None


def too_many_levels(low: float, high: float, width: float, most: int) -> ValueError:
    """The refusal of a width, with a round one that gives up to 128 levels."""
    least = (high - low) / min(most - 1, 128)
    better = min(w for k in (1, 2, 5, 10) if (w := k * 10.0 ** np.floor(np.log10(least))) >= least)
    return ValueError(
        f"the values from {low:g} to {high:g} make {(high - low) // width + 1:,.0f} levels of "
        f"width {width:g}, and the limit is {most:,}; use a wider one, such as width={better:g}."
    )


@dataclass(frozen=True, eq=False)
class Circle(Rule):
    """Bit p is set if point p is at least the centre.

    The label is the ``bits`` as a number, the count of ``ones`` (points + 1 unless the circle is
    uniform), or the ``table``'s entry for the ``arc`` code of :func:`gputex.patterns.tables.arcs`.
    """

    taps: Taps
    code: Literal["bits", "ones", "arc"]
    table: np.ndarray | None = None

    def __post_init__(self) -> None:
        top = 2**self.taps.points - 1 if self.code == "bits" else self.taps.points + 1
        self._check_labels(np.array([0, top]) if self.table is None else self.table)

    @property
    def cost(self) -> float:
        return self.taps.points / 4


@dataclass(frozen=True, eq=False)
class Joint(Rule):
    """Two ``ones`` codes a and b and a bit c, labelled ``(a * (points + 2) + b) * 2 + c``."""

    taps: Taps

    @property
    def cost(self) -> float:
        return self.taps.points

    @property
    def needs_tile(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Completed(Joint):
    """CLBP: the differences' signs, their sizes against the mean, the centre against the mean."""


@dataclass(frozen=True, eq=False)
class MedianRings(Joint):
    """MRELBP: a ring against its mean, against the ring inside it, the centre against its mean.

    The ring lies on the image median-filtered over ``window``, the inner ring (or the centre
    itself) on that over ``window - 2``, and the centre on that over 3.
    """

    window: int
    inner: Taps | None

    def inputs(self, pixels: Array) -> list[tuple[Array, int]]:
        """Pixels and window for each of the three filters, cut so that the results line up."""
        (_, height, width), xp = pixels.shape, namespace(pixels)
        cuts = [
            (size, (self.window - size) // 2) for size in (self.window, max(self.window - 2, 3), 3)
        ]
        return [
            (xp.ascontiguousarray(pixels[:, n : height - n, n : width - n]), size)
            for size, n in cuts
        ]
