"""What each backend can count. Everything above this package is written once, against this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from gputex.backends.block import Block, Piece, erode
from gputex.backends.cells import Cells, Offsets, layout
from gputex.backends.families import Requests
from gputex.backends.grid import Windows
from gputex.backends.sums import FinishedSums, Sums, fractions, of_counts
from gputex.core.arrays import Array, join, on_gpu
from gputex.core.slices import batches
from gputex.patterns import rules

Result = TypeVar("Result")
Orders = Callable[[], np.ndarray]
"""Gives ``(matrices, cells)``: for several matrices, which count is in each cell."""


class Counting(ABC):
    """The per-pixel work. It takes and gives arrays in one device's memory."""

    xp: Any
    """``numpy`` or ``cupy``."""
    batch_bytes: int
    """About how much input, or output, to work on at once."""
    takes_objects = False
    """Whether it takes blocks with ``objects``, for all but labels in pairs or windows."""
    slides_pairs = False
    """Whether it has ``window_sums``. If not, ``windows.py`` uses its ``sliding_sums``."""

    @abstractmethod
    def over_pieces(
        self, block: Block, reach: int, function: Callable[[Piece], Result]
    ) -> Iterator[tuple[Piece, Result]]:
        """Apply array operations to a block in pieces of the size that suits this backend."""

    def constant(self, make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
        """``make(*arguments)`` in this memory, where a card keeps it."""
        return make(*arguments)

    def extent(self, block: Block) -> tuple[Array, Array] | None:
        """Return each tile's least and greatest value; or None to leave that to ``tile_stats``."""
        return None

    @abstractmethod
    def labels(self, block: Block, rule: rules.Rule, dtype: np.dtype) -> Array:
        """``(tiles, h, w)`` labels, and ``rule.size`` where they do not count."""

    def labelled(self, block: Block, rule: rules.Rule) -> Block:
        """The labels as pixels."""
        labels = self.labels(block, rule, rule.label_type(masked=True))
        outline = None if block.outline is None else erode(block.outline, rule.reach)
        return Block(labels, labels < rule.size, outline)

    @abstractmethod
    def histogram(self, block: Block, rule: rules.Rule) -> Array:
        """``(tiles, rule.size)`` int64 counts."""

    def histograms(self, block: Block, each: Sequence[rules.Rule]) -> list[Array]:
        """Return the :meth:`histogram` of each of several rules, which may share their work."""
        return [self.histogram(block, rule) for rule in each]

    def fractions(self, counts: Array, parts: int, out: Array) -> None:
        """Write :func:`gputex.backends.sums.fractions` of ``(rows, bins)`` counts."""
        fractions(counts, parts, out)

    @abstractmethod
    def pair_counts(self, block: Block, rule: rules.Rule, offsets: Offsets, cells: Cells) -> Array:
        """``(tiles, offsets, cells.count)`` int64 counts."""

    def matrices(self, block: Block, rule: rules.Rule, offsets: Offsets, symmetric: bool) -> Array:
        """``(tiles, offsets, labels, labels)`` int64 co-occurrence matrices."""
        counts = self.pair_counts(block, rule, offsets, layout(rule.size, False))
        counts = counts.reshape(-1, len(offsets), rule.size, rule.size)
        return counts + counts.swapaxes(2, 3) if symmetric else counts

    @abstractmethod
    def pair_sums(
        self,
        block: Block,
        rule: rules.Rule,
        offsets: Offsets,
        cells: Cells,
        wanted: Collection[str],
    ) -> FinishedSums:
        """Return the wanted sums (``backends.sums``) or more, each ``(tiles, offsets)``."""

    def sums_through_counts(
        self,
        block: Block,
        rule: rules.Rule,
        offsets: Offsets,
        cells: Cells,
        wanted: Collection[str],
    ) -> Sums:
        """:meth:`pair_sums` by way of whole matrices, a bounded number at a time."""
        most = self.batch_bytes // (8 * len(offsets) * cells.count)
        parts = []
        for batch in batches(len(block.pixels), most):
            counts = self.pair_counts(block[batch], rule, offsets, cells)
            parts.append(self.matrix_sums(counts.reshape(-1, cells.count), cells, wanted))
        return {
            name: join([part[name].reshape(-1) for part in parts]).reshape(-1, len(offsets))
            for name in wanted
        }

    def matrix_sums(
        self, counts: Array, cells: Cells, wanted: Collection[str], orders: Orders | None = None
    ) -> FinishedSums:
        """The wanted sums, each ``(rows, matrices)``, of ``(rows, cells.count)`` counts.

        A row is one matrix as it stands, or one for each of the ``orders``.
        """
        if not orders:
            return {name: each[:, None] for name, each in of_counts(counts, cells, wanted).items()}
        most = np.inf if on_gpu(counts) else counts.sum(1).max()
        matrices = (counts.take(self.xp.asarray(order), axis=1) for order in orders())
        found = [of_counts(matrix, cells, wanted, most) for matrix in matrices]
        return {name: self.xp.stack([each[name] for each in found], axis=1) for name in wanted}

    @abstractmethod
    def family_sums(self, block: Block, bins: rules.Bins, requests: Requests) -> dict[str, Sums]:
        """The sums of :mod:`gputex.backends.families`, by family, each ``(tiles, matrices)``."""

    @abstractmethod
    def variances(self, block: Block, rule: rules.Circle, scale: Array) -> Array:
        """``(tiles, 3, rule.size)`` int64 sums, by label, over the pixels that count.

        They are of 1, and of the upper and the lower 26 bits of the variance of ``scale`` times
        the samples, rounded to a whole number.
        """

    @abstractmethod
    def median(self, pixels: Array, window: int) -> Array:
        """The median of every whole window of contiguous ``(tiles, H, W)`` pixels."""

    def magnitudes(self, block: Block, rule: rules.Completed, scale: Array) -> tuple[Array, Array]:
        """Each tile's sum of ``floor(abs(sample) * scale)``, and how many labels count.

        It is needed only by a backend that takes a ``Joint`` rule's limits from ``tile_stats``.
        """
        raise NotImplementedError

    @abstractmethod
    def box_sums(self, values: Array, windows: Windows) -> Array:
        """Each window's sum of ``(H, W, ...)`` unsigned values, whose type must hold it."""

    def window_sums(
        self,
        labels: Array,
        offsets: Offsets,
        cells: Cells,
        windows: Windows,
        wanted: Collection[str],
    ) -> Sums:
        """Return the wanted sums or more, each ``(rows, columns, offsets)``, of 2-D labels."""
        raise NotImplementedError

    def sliding_sums(
        self, keys: Array, windows: Windows, bins: int, doubled: int
    ) -> tuple[Array, Array]:
        """Two int64 sums over the histogram of each window of ``(H, W)`` keys below ``bins``.

        The first is of :func:`gputex.backends.grid.fixed_logs`. The second, which is needed
        only if ``doubled`` > 0, is of c², with the keys below ``doubled`` counted twice.
        """
        raise NotImplementedError
