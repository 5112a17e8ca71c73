"""Haralick features of the pairs of a pattern's labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from gputex.backends import Counting, windows
from gputex.backends.block import Block
from gputex.backends.cells import Offsets, layout
from gputex.backends.families import Request, directions
from gputex.backends.grid import Windows
from gputex.core.arrays import Array
from gputex.core.docstrings import shared_parameters
from gputex.core.slices import batches
from gputex.descriptors import formulas
from gputex.descriptors.family import Family, MatrixFeatures, OfLevels
from gputex.descriptors.feature import Feature, Invariance, OfLabels
from gputex.descriptors.steps import Section, evaluate, mean_of_directions
from gputex.patterns import OLTP, ULBP, Pattern
from gputex.patterns.catalog import SIGMA
from gputex.patterns.rules import Bins, Rule
from gputex.patterns.spec import flag, number, option, several, whole

DIRECTIONS = directions(2)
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

    def names_for(self, directions: Sequence[str]) -> list[str]:
        if self.average:
            return list(self.statistics)
        return [f"{direction}_{name}" for direction in directions for name in self.statistics]


class Cooccurrence(Haralick, Family):
    """Haralick features of a pattern's labels in each direction, for each distance."""

    distances: Sequence[int] = option(several(whole(1, 10**6)), default=(1,), kw_only=True)
    merge: bool = option(flag, default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.merge and not self.average:
            raise ValueError(f"{self.name}: merged directions cannot also be given apart.")

    @cached_property
    def parts(self) -> tuple[MatrixFeatures, ...]:
        steps = formulas.steps(self.statistics, True)
        request = Request("pairs", self.merge, tuple(self.distances), frozenset(steps.sums))
        return (MatrixFeatures(request, steps, self.average),)

    @cached_property
    def offsets(self) -> Offsets:
        return self.parts[0].request.offsets(2)

    @property
    def columns(self) -> list[str]:
        if len(self.distances) == 1:
            return self.names_for(_ANGLES)
        return [f"d{d}_{name}" for d in self.distances for name in self.names_for(_ANGLES)]

    def in_volumes(self) -> Feature:
        if not self.average:
            raise ValueError(f"{self}: a volume's 13 directions are averaged, or with merge added.")
        return self

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        if not self._is_plain(block):
            return super().compute(counting, block, border)
        return evaluate([self._section(counting, block, border)])

    def write(self, counting: Counting, block: Block, border: str, out: Array) -> None:
        if self._is_plain(block):
            evaluate([self._section(counting, block, border)], out)
        else:
            super().write(counting, block, border, out)

    def _section(self, counting: Counting, block: Block, border: str) -> Section:
        rule, steps = self.pattern.rule(block.pixels.dtype), self.parts[0].steps
        block, cells = block.bordered(self.reach, border), layout(rule.size, True)
        sums = counting.pair_sums(block, rule, self.offsets, cells, steps.sums)
        return Section(steps, sums, 4 if self.average else 1)

    def slide(self, counting: Counting, block: Block, window: int, step: int) -> Array | None:
        rule, steps = self.pattern.rule(block.pixels.dtype), self.parts[0].steps
        if self.merge or rule.needs_tile or rule.size > windows.MOST_LEVELS:
            return None
        if windows.NOT_SLIDING & steps.sums or (step > 1 and 3 * step > window):
            return None
        labels, grid = windows.labelled(counting, block, rule, window, step)
        if counting.slides_pairs:
            return self._slide_at_once(counting, labels, grid, rule.size)
        cells, means = layout(rule.size, True), []
        for some in batches(len(self.offsets), 4 if self.average else 1):
            each = np.empty((len(self.offsets[some]), len(steps.names), *grid.grid(labels.shape)))
            for offset, columns in zip(self.offsets[some], each, strict=True):
                sums = windows.pair_sums(counting, labels, offset, cells, grid, steps.sums)
                np.stack(steps.columns(sums), out=columns)
            means.append(mean_of_directions(each))
        return np.concatenate(means).transpose(1, 2, 0)

    def _slide_at_once(self, counting: Counting, labels: Array, grid: Windows, size: int) -> Array:
        """Return the map, with the four directions of each distance counted together."""
        steps, shape = self.parts[0].steps, grid.grid(labels.shape)
        out = counting.xp.empty(
            (shape[0] * shape[1], len(self.distances), self.length // len(self.distances))
        )
        for k, some in enumerate(batches(len(self.offsets), 4)):
            found = counting.window_sums(
                labels, self.offsets[some], layout(size, True), grid, steps.sums
            )
            sums = {name: found[name].reshape(-1, 4) for name in steps.sums}
            evaluate([Section(steps, sums, 4 if self.average else 1)], out[:, k])
        return out.reshape(*shape, -1)

    def _is_plain(self, block: Block) -> bool:
        """Whether labelling and counting can be one step: a matrix of known size a direction."""
        if block.pixels.ndim > 3 or block.objects or self.merge:
            return False
        rule = self.pattern.rule(block.pixels.dtype)
        return not (isinstance(rule, Bins) and rule.width)

    @property
    def invariances(self) -> Invariance:
        if self.average:
            return super().invariances
        return super().invariances & ~Invariance.ROTATION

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
    {average, full, only, distances, merge}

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
    {sigma, zero, average, full, only, distances, merge}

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
    zero: float | None = option(number(), default=None)

    def with_zero(self, zero: float | None) -> Self:
        return replace(self, zero=zero) if self.zero is None else self

    @cached_property
    def pattern(self) -> Pattern:
        return OLTP(self.sigma, self.zero)


@shared_parameters
class GLCM(OfLevels, Cooccurrence, name="glcm"):
    """Haralick features of the grey levels, binned as by ``gray``.

    13 columns, from the pairs at 0°, 45°, 90° and 135°, or in a volume's 13 directions.

    Parameters
    ----------
    {levels, low, high, range, width, of, average, full, only, distances, merge}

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

    def with_own_range(self, ends: tuple[float, float]) -> Self:
        settled = super().with_own_range(ends)
        # A known number of levels lets a map slide, but some features depend on a window's own.
        needs_top = any(name.endswith("_normalized") for name in self.statistics)
        return settled if needs_top else settled.with_top(ends[1])
