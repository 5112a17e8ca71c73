"""Points on a circle, and integer weights that interpolate them without breaking ties."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gputex.core.arrays import Array

GRID = 100_000
"""Points lie on a grid of this many steps a pixel, as scikit-image's do."""
UNIT = 80 * GRID
"""What a point's weights add up to: nearly the most that, times an 8-bit pixel, fits in int32."""


@dataclass(frozen=True, eq=False)
class Taps:
    """The four pixels round each point: the nearest, the farthest, and the two between.

    Sums are taken as ``(0 + 1) + (2 + 3)``. A quarter turn at most swaps the last two, so it
    changes no rounding.
    """

    offsets: np.ndarray  # (points, 4, 2) int32: dy, dx
    weights: np.ndarray  # (points, 4) int32
    reach: int

    @property
    def points(self) -> int:
        return len(self.weights)

    @cached_property
    def on_pixels(self) -> list[tuple[int, list[int]]]:
        """The number and the offset of each point that needs no interpolation."""
        return [
            (p, self.offsets[p, 0].tolist())
            for p in range(self.points)
            if self.weights[p, 0] == UNIT
        ]


@cache
def taps(points: int, radius: float) -> Taps:
    """Point p lies at ``(-radius sin t, radius cos t)``, with ``t = 2 pi p / points``.

    Only the weight of the cross term is rounded. So ramps and stripes are interpolated exactly,
    and a 16-bit sample is off by less than 0.01.
    """
    offsets, weights = [], []
    for p in range(points):
        angle = 2 * math.pi * p / points
        (y, far_y, down), (x, far_x, across) = (
            _between(radius * part) for part in (-math.sin(angle), math.cos(angle))
        )
        both = (down * across + UNIT // 2) // UNIT
        offsets.append([(y, x), (far_y, far_x), (y, far_x), (far_y, x)])
        weights.append([UNIT - down - across + both, both, across - both, down - both])
    return Taps(np.array(offsets, np.int32), np.array(weights, np.int32), math.ceil(radius))


def _between(position: float) -> tuple[int, int, int]:
    """The pixel on the centre's side of a position, the one beyond it, and that one's weight."""
    near, part = divmod(round(round(abs(position), 9) * GRID), GRID)
    sign = -1 if position < 0 else 1
    return sign * near, sign * (near + (part > 0)), part * (UNIT // GRID)


def sample(corners: list[Array], weights: np.ndarray, base: Array) -> Array:
    """``UNIT`` times (the interpolated value - base). Exactly 0 where all corners equal base."""
    if weights[0] == UNIT:
        return (corners[0] - base) * float(UNIT)
    terms = [corner - base for corner in corners]
    for term, weight in zip(terms, weights.tolist(), strict=True):
        term *= weight
    terms[0] += terms[1]
    terms[2] += terms[3]
    terms[0] += terms[2]
    return terms[0]
