"""The Fourier power of a circle's ``ulbp`` histogram, which does not depend on orientation."""

from functools import cache, cached_property

import numpy as np

from gputex.backends import Counting
from gputex.core.arrays import Array
from gputex.descriptors.feature import Invariance
from gputex.descriptors.histogram import OfHistogram
from gputex.descriptors.steps import along_last_axis
from gputex.patterns import ULBP, Pattern, tables
from gputex.patterns.catalog import POINTS, RADIUS
from gputex.patterns.spec import option


class ULBPF(OfHistogram, name="ulbpf"):
    """The ``ulbp`` histogram of a circle, with its orientation taken out.

    Turning an image shifts the bins of each arc length round, which leaves the power spectrum of
    their square roots as it was. The powers keep how directional a texture is, and sum to 1.
    38 columns for 8 points.

    Parameters
    ----------
    points : int
        How many points, from 4 to 32, to sample on the circle.
    radius : float
        Its radius in pixels.

    References
    ----------
    .. [1] Our variant of T. Ahonen et al., "Rotation invariant image description with local binary
       pattern histogram Fourier features", SCIA, 2009.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.ULBPF(points=16, radius=2)).shape
    (138,)
    """

    points: int = option(POINTS, default=8)
    radius: float = option(RADIUS, default=1)

    @cached_property
    def pattern(self) -> Pattern:
        return ULBP(self.points, self.radius)

    @property
    def columns(self) -> list[str]:
        """Each arc length's powers by frequency, then the three labels that have no direction."""
        arcs, waves = range(1, self.points), range(self.points // 2 + 1)
        return [*(f"{ones}_{k}" for ones in arcs for k in waves), "none", "all", "mixed"]

    def write_counts(self, counting: Counting, counts: Array, out: Array) -> None:
        shares = counting.xp.empty(counts.shape)
        counting.fractions(counts, 1, shares)
        arcs = shares.take(counting.constant(_arcs, self.points), axis=1)
        along_last_axis(_powers, arcs, out[:, :-3])
        out[:, -3:] = shares.take(counting.constant(_undirected, self.points), axis=1)

    @property
    def invariances(self) -> Invariance:
        return super().invariances | (Invariance(0) if self.points % 4 else Invariance.ROTATION)

    @property
    def histograms(self) -> int:
        return 1


@cache
def _arcs(points: int) -> np.ndarray:
    """The label of each length of arc, at each turn."""
    return tables.circle_ulbp(points)[points : points**2].astype(np.intp).reshape(-1, points)


@cache
def _undirected(points: int) -> np.ndarray:
    return tables.circle_ulbp(points)[[0, points**2, points**2 + 1]].astype(np.intp)


def _powers(shares: np.ndarray) -> Array:
    """``(..., turns)`` fractions to ``(..., waves)``, which have the same sum."""
    points, roots = shares.shape[-1], np.sqrt(shares)
    waves = np.arange(points // 2 + 1)
    turns = 2j * np.pi * np.arange(points)[:, None] * waves / points
    weights = np.exp(turns) * np.sqrt(np.where(2 * waves % points, 2, 1) / points)
    real, imaginary = (
        sum(roots[..., p, None] * part[p] for p in range(points))
        for part in (weights.real, weights.imag)
    )
    return real * real + imaginary * imaginary
