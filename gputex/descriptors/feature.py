"""What every feature declares and does. Nothing outside this package knows one from another."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.core.arrays import Array
from gputex.filters import Spacing
from gputex.patterns import Pattern
from gputex.patterns.rules import Invariance
from gputex.patterns.spec import Spec


class Feature(Spec):
    """Some numbers that describe a tile.

    A subclass gives ``columns`` and ``compute``, and gets a text form from ``name=`` in its bases.
    The rest has defaults that are always right, if not always quick. ``cost``, ``kernels``,
    ``scratch`` and ``working_bytes`` decide the device, the size of a batch and the memory budget.
    """

    dimensions: ClassVar[tuple[int, ...]] = (2,)
    """How many axes a tile may have."""

    @property
    def columns(self) -> list[str]:
        """The endings of the column names."""
        raise NotImplementedError

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        """``(tiles, columns)`` float64, in the memory that the block is in."""
        raise NotImplementedError

    def write(self, counting: Counting, block: Block, border: str, out: Array) -> None:
        """Write the values into some columns of a wider result, if possible without a copy."""
        out[...] = self.compute(counting, block, border)

    def slide(self, counting: Counting, block: Block, window: int, step: int) -> Array | None:
        """``(rows, columns, length)`` for one tile's windows; None if each is best done alone."""
        return None

    def joined(self, other: "Feature") -> "Feature | None":
        """One feature with its columns and then the other's, if they share their work."""
        return None

    def in_volumes(self) -> "Feature":
        """The feature that stands for it where the tiles are volumes."""
        if 3 not in self.dimensions:
            raise ValueError(f"{self} is defined only in two dimensions; take it slice by slice.")
        return self

    def with_spacing(self, spacing: Spacing) -> "Feature":
        """The feature that stands for it where the pixels are so many millimetres apart."""
        return self

    def takes_objects(self, ndim: int) -> bool:
        """Whether ``compute`` can take a block with ``objects``, and give a row for each."""
        return False

    def check(self, dtype: np.dtype) -> None:
        """Refuse pixels of a type that it is not defined for."""

    @cached_property
    def length(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @property
    def reach(self) -> int:
        """How many pixels on each side of a pixel it looks at."""
        return 0

    @property
    def invariances(self) -> Invariance:
        """The changes that leave it alone. Without them, a model checks the pixels it is given."""
        return Invariance(0)

    @property
    def histograms(self) -> int:
        """How many histograms its columns are; 0 if they are other numbers.

        A classifier takes the square roots of histograms.
        """
        return 0

    @property
    def cost(self) -> float:
        """The rough work for a pixel, where a 3×3 pattern is 1."""
        return 1

    @property
    def kernels(self) -> int:
        """About how many kernels its first use on a card compiles. A long one counts as several."""
        return 25

    @property
    def scratch(self) -> int:
        """How many values are held for a tile on the way."""
        return 2 * self.length

    def working_bytes(self, ndim: int) -> int:
        """Return the memory that each pixel of one large tile takes on the way, on the CPU."""
        return 0 if ndim == 2 else 20  # an image's labels are counted piece by piece


class OfLabels(Feature):
    """A feature of a pattern's labels, which shares the pattern's reach and invariances."""

    @property
    def pattern(self) -> Pattern:
        raise NotImplementedError

    def check(self, dtype: np.dtype) -> None:
        for part in self.pattern.parts:
            part.rule(dtype)

    @property
    def reach(self) -> int:
        return self.pattern.reach

    @property
    def invariances(self) -> Invariance:
        return self.pattern.invariances

    @property
    def cost(self) -> float:
        return self.pattern.cost
