"""The ``riu2`` histogram, weighted by local contrast."""

from functools import cached_property

import numpy as np

from gputex.backends import Counting, tile_stats
from gputex.backends.block import Block
from gputex.core.arrays import Array
from gputex.descriptors.feature import Feature, OfLabels
from gputex.descriptors.histogram import Histogram
from gputex.descriptors.planes import ThreePlanes
from gputex.patterns import RIU2, Pattern, rules
from gputex.patterns.catalog import POINTS, RADIUS
from gputex.patterns.circle import UNIT
from gputex.patterns.spec import option


class LBPV(OfLabels, name="lbpv"):
    """LBP variance: the ``riu2`` histogram, with each pixel weighted by its circle's variance.

    10 columns for 8 points. They sum to 1, or are all 0 for a flat tile.

    Parameters
    ----------
    points : int
        How many points, from 4 to 32, to sample on the circle.
    radius : float
        Its radius in pixels.

    References
    ----------
    .. [1] Z. Guo, L. Zhang and D. Zhang, "Rotation invariant texture classification using LBP
       variance (LBPV) with global matching", Pattern Recognition 43(3), 2010.

    Examples
    --------
    >>> gputex.features(np.tile(np.uint8([0, 0, 9]), (3, 1)), gputex.LBPV())
    array([0., 0., 0., 0., 0., 0., 0., 0., 1., 0.])
    """

    points: int = option(POINTS, default=8)
    radius: float = option(RADIUS, default=1)

    @cached_property
    def pattern(self) -> Pattern:
        return RIU2(self.points, self.radius)

    @property
    def columns(self) -> list[str]:
        return Histogram(self.pattern).columns

    def in_volumes(self) -> Feature:
        return ThreePlanes(self)

    def takes_objects(self, ndim: int) -> bool:
        return True

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        xp, rule = counting.xp, self.pattern.rule(block.pixels.dtype)
        assert isinstance(rule, rules.Circle)
        # Variances are added as whole numbers of up to 52 bits, so their order does not matter.
        low, high = tile_stats.extent(counting, block)
        scale = xp.ldexp(xp.ones_like(low), 26 - xp.maximum(xp.frexp((high - low) * UNIT)[1], -960))
        found = counting.variances(block.bordered(rule.reach, border), rule, scale)
        weights = found[:, 1] * 2.0**26 + found[:, 2]
        total = xp.maximum(weights.sum(1, keepdims=True), 1)
        return weights / xp.where(found[:, 0].any(1, keepdims=True), total, np.nan)

    @property
    def histograms(self) -> int:
        return 1

    @property
    def cost(self) -> float:
        return 4 * self.pattern.cost
