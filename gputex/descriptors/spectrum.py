"""Features made from the texture spectrum, the histogram of ``ts``."""

from functools import cache
from itertools import combinations

import numpy as np

from gputex.backends import Counting, sums
from gputex.backends.cells import layout
from gputex.core.arrays import Array
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import formulas
from gputex.descriptors.cooccurrence import Haralick
from gputex.descriptors.feature import Invariance
from gputex.descriptors.histogram import OfHistogram
from gputex.descriptors.steps import Section, evaluate
from gputex.patterns import TS, Pattern
from gputex.patterns.tables import rings

NAMES = ("bws", "gs", "dd", "mhs", "mvs", "mds1", "mds2", "cs")
_SIDES = (
    ((0, 1, 2), (4, 5, 6)),
    ((2, 3, 4), (6, 7, 0)),
    ((7, 0, 1), (3, 4, 5)),
    ((1, 2, 3), (5, 6, 7)),
)


class Spectrum(OfHistogram, name="spectrum"):
    """He and Wang's features of the texture spectrum.

    8 columns: two symmetries, the degree of direction, four micro-structures, central symmetry.

    References
    ----------
    .. [1] D.-C. He and L. Wang, "Texture features based on texture spectrum", Pattern
       Recognition 24(5), 1991. We follow secondary sources.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.Spectrum()).shape
    (8,)
    """

    @property
    def pattern(self) -> Pattern:
        return TS()

    @property
    def columns(self) -> list[str]:
        return list(NAMES)

    def write_counts(self, counting: Counting, counts: Array, out: Array) -> None:
        out[...] = _features(counting, counts)


@shared_parameters
class CDTM(Haralick, OfHistogram, name="cdtm"):
    """Haralick features of the cross-diagonal texture matrix.

    13 columns. Its four directions are the ring's quarter turns.

    Parameters
    ----------
    {average, full, only}

    References
    ----------
    .. [1] A. Al-Janobi, "Performance evaluation of cross-diagonal texture matrix method of texture
       analysis", Pattern Recognition 34(1), 2001. We follow secondary sources.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.CDTM(average=False)).shape
    (52,)
    """

    @property
    def pattern(self) -> Pattern:
        return TS()

    @property
    def columns(self) -> list[str]:
        return self.names_for(("0", "90", "180", "270"))

    def write_counts(self, counting: Counting, counts: Array, out: Array) -> None:
        steps = formulas.steps(self.statistics, False)
        found = counting.matrix_sums(counts, layout(81, False), steps.sums, _units)
        evaluate([Section(steps, found, 4 if self.average else 1)], out)

    @property
    def invariances(self) -> Invariance:
        return super().invariances | (Invariance.ROTATION if self.average else Invariance(0))


def _features(counting: Counting, counts: Array) -> Array:
    """He and Wang's eight features of ``(tiles, 6561)`` counts."""
    xp = counting.xp
    total = counts.sum(1)
    total = xp.where(total > 0, total, np.nan)

    def distance(turn: int) -> Array:
        """D(j, j + turn), which is the same for every j."""
        return abs(counts - counts.take(counting.constant(_turned, turn), axis=1)).sum(1) / (
            2 * total
        )

    black_white = abs(counts[:, :3280] - counts[:, 3281:]).sum(1) / total
    turns = [b - a for a, b in combinations(range(4), 2)]
    direction = sum(turns.count(turn) * distance(turn) for turn in set(turns)) / len(turns)
    columns = [100 * (1 - share) for share in (black_white, distance(4), direction)]
    columns += [sums.dot(counts, weights) / total for weights in counting.constant(_weights)]
    return xp.stack(columns, axis=1)


@cache
def _turned(start: int) -> np.ndarray:
    """The code of each ring when it is read from this neighbour on."""
    return np.roll(rings(3), -start, axis=1) @ 3 ** np.arange(8)


@cache
def _units() -> np.ndarray:
    """The code at each cell of the cross and diagonal units' matrix, for each quarter turn."""
    turns = np.stack([np.roll(rings(3), -2 * turn, axis=1) for turn in range(4)])
    powers = 3 ** np.arange(4)
    return np.argsort(81 * (turns[..., 1::2] @ powers) + turns[..., ::2] @ powers)


@cache
def _weights() -> np.ndarray:
    """The weight of each code in the four micro-structures and in central symmetry."""
    ring = rings(3)

    def alike(side: tuple[int, ...]) -> np.ndarray:
        return np.max([(ring[:, side] == digit).sum(1) for digit in range(3)], axis=0)

    central = (ring[:, :4] == ring[:, 4:]).sum(1) ** 2
    return np.stack([*(alike(a) * alike(b) for a, b in _SIDES), central])
