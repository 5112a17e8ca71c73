"""Haralick features of the pairs of a pattern's labels."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice

from gputex.arrays import Array, join, namespace, on_gpu
from gputex.backends import Counting, windows
from gputex.backends.block import Block
from gputex.backends.cells import Offsets, layout
from gputex.descriptors import formulas
from gputex.descriptors.feature import Invariance, OfLabels
from gputex.docstrings import shared_parameters
from gputex.patterns import OLTP, ULBP, Gray, Pattern
from gputex.patterns.catalog import SIGMA, GrayLevels
from gputex.patterns.rules import Rule
from gputex.patterns.spec import flag, option, several, whole

DIRECTIONS: Offsets = ((0, 1), (-1, 1), (-1, 0), (-1, -1))
"""``(dy, dx)`` at 0°, 45°, 90° and 135°."""
_ANGLES = ("0", "45", "90", "135")


def haralick_of(
    counting: Counting,
    block: Block,
    rule: Rule,
    offsets: Offsets,
    names: tuple[str, ...],
    symmetric: bool = True,
) -> Array:
    """``(tiles, offsets, names)`` features of a block."""
    steps, cells = formulas.steps(names, symmetric), layout(rule.size, symmetric)
    return steps.features(counting.pair_sums(block, rule, offsets, cells, steps.sums))


class Haralick(OfLabels):
    """The 13 features, all 27 (``full``) or some (``only``), of four directions or their mean."""

    average: bool = option(flag, default=True, kw_only=True)
    full: bool = option(flag, default=False, kw_only=True)
    only: Sequence[str] | None = option(several(formulas.read_name), default=None, kw_only=True)

    @property
    def statistics(self) -> tuple[str, ...]:
        return tuple(self.only or (formulas.FULL if self.full else formulas.DEFAULT))

    def arrange(self, directions: Iterable[list[Array]]) -> list[Array]:
        """The directions' arrays in the order of the columns: all, or the mean of each four."""
        directions, arranged = iter(directions), []
        for first in directions:
            four = chain([first], islice(directions, 3))
            arranged += formulas.mean_of_directions(four) if self.average else first
        return arranged

    def vectors(self, values: Array) -> Array:
        """``(tiles, directions, statistics)`` to ``(tiles, names)``."""
        if on_gpu(values):  # the same in at most one launch
            fours = values.reshape(len(values), -1, 4, values.shape[2])
            fours = namespace(fours).nanmean(fours, axis=2) if self.average else fours
            return fours.reshape(len(values), -1)
        return join(self.arrange([values[:, k]] for k in range(values.shape[1])))

    def names_for(self, directions: Sequence[str]) -> list[str]:
        if self.average:
            return list(self.statistics)
        return [f"{direction}_{name}" for direction in directions for name in self.statistics]


class Cooccurrence(Haralick):
    """Haralick features of a pattern's labels at 0°, 45°, 90° and 135°, for each distance."""

    distances: Sequence[int] = option(several(whole(1, 10**6)), default=(1,), kw_only=True)

    @cached_property
    def offsets(self) -> Offsets:
        return tuple((d * dy, d * dx) for d in self.distances for dy, dx in DIRECTIONS)

    @property
    def columns(self) -> list[str]:
        if len(self.distances) == 1:
            return self.names_for(_ANGLES)
        return [f"d{d}_{name}" for d in self.distances for name in self.names_for(_ANGLES)]

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        rule, block = self.pattern.rule(block.pixels.dtype), block.bordered(self.reach, border)
        return self.vectors(haralick_of(counting, block, rule, self.offsets, self.statistics))

    def slide(self, counting: Counting, block: Block, window: int, step: int) -> Array | None:
        rule, steps = self.pattern.rule(block.pixels.dtype), formulas.steps(self.statistics, True)
        if rule.needs_tile or windows.NOT_SLIDING in steps.sums or (step > 1 and 3 * step > window):
            return None
        labels, grid = windows.labelled(counting, block, rule, window, step)
        cells = layout(rule.size, True)
        columns = self.arrange(
            steps.columns(windows.pair_sums(counting, labels, offset, cells, grid, steps.sums))
            for offset in self.offsets
        )
        return counting.xp.stack(columns).transpose(1, 2, 0)

    @property
    def invariances(self) -> Invariance:
        return super().invariances & ~(Invariance(0) if self.average else Invariance.ROTATION)

    @property
    def cost(self) -> float:
        return self.pattern.cost + len(self.offsets)

    @property
    def kernels(self) -> int:
        return 10

    @property
    def scratch(self) -> int:
        return 3 * len(self.offsets) * len(self.statistics)


@shared_parameters
class ULBPM(Cooccurrence, name="ulbpm"):
    """Uniform LBP matrix: Haralick features of the ``ulbp`` labels.

    13 columns, from the pairs at 0°, 45°, 90° and 135°.

    Parameters
    ----------
    {average, full, only, distances}

    References
    ----------
    .. [1] R. M. Haralick, K. Shanmugam and I. Dinstein, "Textural features for image
       classification", IEEE Transactions on Systems, Man, and Cybernetics 3(6), 1973.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.ULBPM(distances=[1, 2])).shape
    (26,)
    """

    @cached_property
    def pattern(self) -> Pattern:
        return ULBP()


@shared_parameters
class OLTPM(Cooccurrence, name="oltpm"):
    """Haralick features of the ``oltp`` labels.

    13 columns, from the pairs at 0°, 45°, 90° and 135°.

    Parameters
    ----------
    {sigma, average, full, only, distances}

    References
    ----------
    .. [1] R. M. Haralick, K. Shanmugam and I. Dinstein, "Textural features for image
       classification", IEEE Transactions on Systems, Man, and Cybernetics 3(6), 1973.

    Examples
    --------
    >>> gputex.features(np.zeros((32, 32), np.uint8), gputex.OLTPM(full=True)).shape
    (27,)
    """

    sigma: float = option(SIGMA, default=OLTP.sigma)

    @cached_property
    def pattern(self) -> Pattern:
        return OLTP(self.sigma)


@shared_parameters
class GLCM(GrayLevels, Cooccurrence, name="glcm"):
    """Haralick features of the grey levels, binned as by ``gray``.

    13 columns, from the pairs at 0°, 45°, 90° and 135°.

    Parameters
    ----------
    {levels, low, high, range, average, full, only, distances}

    References
    ----------
    .. [1] R. M. Haralick, K. Shanmugam and I. Dinstein, "Textural features for image
       classification", IEEE Transactions on Systems, Man, and Cybernetics 3(6), 1973.

    Examples
    --------
    >>> stripes = np.tile(np.uint8([0, 100]), (8, 4))
    >>> gputex.features(stripes, gputex.GLCM(only=["contrast"]))
    array([7500.])
    """

    @cached_property
    def pattern(self) -> Pattern:
        return Gray(self.levels, self.low, self.high, self.range)
